"""A sound is scanned whole, or refused."""

import struct

import numpy as np
import pytest

import normscope as ns
from normscope.models.inputs.sounds import read_sound

soundfile = pytest.importorskip("soundfile")
TONE = np.random.default_rng(0).uniform(-0.5, 0.5, 20_000)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix):
    soundfile.write(path := tmp_path / f"a.{suffix}", TONE, 16_000)
    np.testing.assert_allclose(read_sound(path, 10**6).samples, TONE, atol=1e-4)
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(ns.InputError, match=f"cannot read a.{suffix}"):
        read_sound(path, 10**6)


def test_a_wav_from_a_pipe_has_no_length_and_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", TONE, 16_000)
    stored = bytearray(path.read_bytes())
    stored[4:8] = stored[40:44] = b"\xff" * 4
    path.write_bytes(stored)
    assert len(read_sound(path, 10**6).samples) == len(TONE)


@pytest.mark.parametrize("bit", range(32))
def test_one_wrong_bit_in_the_rate_is_refused(tmp_path, bit):
    soundfile.write(path := tmp_path / "a.wav", TONE, 16_000)
    stored = bytearray(path.read_bytes())
    struct.pack_into("<I", stored, 24, 16_000 ^ 1 << bit)
    path.write_bytes(stored)
    with pytest.raises(ns.InputError, match="cannot read"):
        read_sound(path, 10**6)
