"""The two methods: `merge`, and BASS (Uziel, Ronen and Freifeld, ICCV 2019)."""
