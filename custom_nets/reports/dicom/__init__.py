"""Findings as a DICOM segmentation and measurement report. Needs the extra `dicom`."""
