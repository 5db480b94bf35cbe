"""CDISC: ADPC and ADPPK, and SEND studies, as datasets with the usual column names."""
