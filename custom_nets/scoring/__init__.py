"""FROC and CPM by LUNA16's rules."""
