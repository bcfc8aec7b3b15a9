"""`verify` finds two mistakes in a filter that passes its tests at 256, 1000 and 4096 samples."""

import numpy as np

import shapeguard as sg

WINDOW = np.hanning(9) / np.hanning(9).sum()


def residual(signal):
    """What is left of a signal without its slow drift and its high-frequency noise."""
    drift = np.convolve(signal, WINDOW, mode="same")
    spectrum = np.fft.rfft(signal - drift)
    damped = spectrum / (1 + np.arange(spectrum.shape[0]))
    return signal - np.fft.irfft(damped)


def mended(signal):
    n = signal.shape[0]
    # "same" gives the longer operand's length, and irfft assumes that the length was even.
    drift = np.convolve(signal, WINDOW)[4 : 4 + n]
    spectrum = np.fft.rfft(signal - drift)
    damped = spectrum / (1 + np.arange(spectrum.shape[0]))
    return signal - np.fft.irfft(damped, n)


def main():
    for length in (256, 1000, 4096):
        assert residual(np.ones(length)).shape == (length,)
    print("residual passes at 256, 1000 and 4096 samples. For every length:\n")
    example, lengths = (np.ones(256),), {"signal": (sg.Dim("n", min=2),)}
    print(sg.verify(residual, example, dynamic_shapes=lengths), end="\n\n")
    print(sg.assert_valid(mended, example, dynamic_shapes=lengths))


if __name__ == "__main__":
    main()
