"""Tables, prepared data sets, training crops and the phantom."""
