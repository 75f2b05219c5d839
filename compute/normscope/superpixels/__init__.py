"""BASS: Bayesian Adaptive Superpixel Segmentation (Uziel, Ronen and Freifeld, ICCV 2019)."""
