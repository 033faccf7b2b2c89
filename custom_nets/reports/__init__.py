"""What people read: tables, pages, markups, DICOM SR and plots."""
