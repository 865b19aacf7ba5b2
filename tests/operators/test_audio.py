"""Audio front ends against float, from loud to nearly silent, however they are spelled."""

import pytest
import torch
import torch.nn.functional as F
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e

import cortex_m
from cortex_m.bench.audio import cosines, mel_filters
from cortex_m.ops import fourier
from cortex_m.quantizer import CortexMQuantizer
from cortex_m.tests.support import Lambda, assert_all_agree, decibels, float_outputs, operators

SAMPLES = 300
HANN, HAMMING = torch.hann_window(64), torch.hamming_window(50)
MEL, DCT = mel_filters(33, 10), cosines(10, 4)
WIDE = {"activations": "int16", "io": "int16"}


def recordings(count=6):
    """PCM of a tone in noise, each four times as loud as the next."""
    noise = torch.randn(count, 1, SAMPLES, generator=torch.Generator().manual_seed(0))
    x = (0.1 * noise + 0.5 * torch.sin(0.7 * torch.arange(SAMPLES))).clamp(-0.99, 0.99)
    return [((part * 32768 / 4**i).round() / 32768,) for i, part in enumerate(x)]


def stft(x, length=64, hop=24, window=HANN, **options):
    return torch.stft(x, length, hop, len(window), window, return_complex=True, **options)


def packaged(x):
    """As audio libraries have it: any batch, a window's energy divided out, and steps in place."""
    spectrum = stft(x.reshape(-1, SAMPLES), window=HAMMING)
    spectrum = spectrum.reshape(x.shape[:-1] + spectrum.shape[-2:])
    spectrum /= HAMMING.pow(2.0).sum().sqrt()
    mel = torch.matmul(spectrum.abs().pow(2.0).transpose(-1, -2), MEL).transpose(-1, -2)
    levels = 10.0 * torch.log10(torch.clamp(mel, min=1e-10))
    levels -= 3.0
    return levels


def strided(x):
    frames = (x[0] * 32768).as_strided((11, 50), (24, 1)) * HAMMING[None]
    bins = torch.fft.rfft(F.pad(frames, (0, 14))).abs().pow(2.0)
    return torch.max(torch.mm(bins, MEL), torch.tensor(1e-7)).log()


def power(z):
    return z.real**2 + z.imag**2


LEVELS = {
    "mel": lambda x: (stft(x, center=False).abs().pow(2).mT @ MEL + 1e-9).log(),
    "packaged": packaged,
    "strided": strided,
    "mel on the left": lambda x: (MEL.T @ stft(x)[..., :-1].abs() ** 2).clamp(min=1e-10).log10(),
    "magnitudes": lambda x: (stft(x, pad_mode="constant").abs().mT @ MEL + 1e-5).log(),
    "guarded root": lambda x: (MEL.T @ (power(stft(x, normalized=True)) + 1e-9).sqrt()).log(),
    "bins": lambda x: (torch.view_as_real(stft(x, 60, 31, HAMMING)).square().sum(-1) + 1e-8).log(),
    "bins' magnitudes": lambda x: (stft(x, 77, pad_mode="replicate").abs() + 1e-4).log(),
    "conjugate": lambda x: (((z := stft(x, 100)) * z.conj()).abs().sum(1) + 1e-9).log(),
    "by hand": lambda x: (power(torch.fft.rfft(x.unfold(1, 50, 20) * HAMMING, 64)) @ MEL).log2(),
    "both sides": lambda x: (torch.fft.fft(x.view(5, 60), dim=0, norm="ortho").abs() + 1e-4).log(),
}


def compiled_together(spellings, calls, target="cortex-m55", **options):
    """Also returns each spelling's float and integer results."""
    model = Lambda(lambda _, x: [spell(x) for spell in spellings.values()])
    compiled = cortex_m.compile(model, calls, target, **options)
    results = zip(float_outputs(model, calls), assert_all_agree(compiled, calls), strict=True)
    return compiled, dict(zip(spellings, results, strict=True))


def test_levels_are_right_however_quiet():
    compiled, results = compiled_together(LEVELS, recordings(), **WIDE)
    assert compiled.report["inputs"][0]["scale"] == 1 / 32768
    assert operators(compiled).count("spectrogram") == len(LEVELS)
    assert "spectrum" not in operators(compiled)
    worst = {name: min(map(decibels, *pair)) for name, pair in results.items()}
    assert min(worst.values()) > 55, worst


def masked(x, hop=32):
    spectrum = stft(x, hop=hop)
    mask = torch.complex(spectrum.abs().tanh(), (spectrum.real / 8).tanh())
    return torch.istft(spectrum * mask, 64, hop, window=HANN, length=SAMPLES)


def round_trip(x, window, **options):
    spectrum = torch.view_as_real(stft(x, 50, 20, window, **options)).flip(2)
    spectrum = torch.view_as_complex(spectrum.contiguous())
    return torch.istft(spectrum, 50, 20, len(window), window, **options)


def phases_put_back(x):
    spectrum = torch.fft.rfft(x.view(5, 60))
    magnitude, phase = spectrum.abs(), spectrum.angle()
    kept = magnitude.sigmoid() * magnitude
    by_parts = torch.complex(kept * phase.cos(), phase.sin() * kept)
    return torch.fft.irfft(torch.polar(kept, phase) + kept * torch.exp(1j * phase) + by_parts)


def decibels_below_the_peak(x):
    levels = packaged(x)
    return torch.max(levels, levels.amax((-2, -1)).view(-1, 1, 1) - 30)


SIGNALS = {
    "complex mask": masked,
    "real mask": lambda x: torch.istft(
        (z := stft(x, hop=16)) * z.abs().sigmoid(), 64, 16, 64, HANN
    ),
    "phases put back": phases_put_back,
    "not centred": lambda x: round_trip(x, HAMMING, center=False),
    "short window": lambda x: round_trip(x, HAMMING[5:-5], normalized=True),
    "filtered": lambda x: torch.fft.irfft(torch.fft.rfft(x) * torch.exp(0.1j * torch.arange(151))),
    "autocorrelation": lambda x: torch.fft.irfft(torch.fft.rfft(x).abs().square()),
    "odd length": lambda x: torch.fft.irfft(torch.fft.rfft(x.view(4, 75)).conj()[:, :20], 63),
    "across frames": lambda x: power(stft(x)).mean(-1).sqrt(),
    "cepstrum": lambda x: decibels_below_the_peak(x).mT @ DCT,
}


def test_complex_arithmetic_and_the_way_back():
    _, results = compiled_together(SIGNALS, recordings(2), "cortex-m4", **WIDE)
    found = {name: decibels(*pair) for name, pair in results.items()}
    assert found.pop("cepstrum") > 40  # its matrix has 8 bits
    assert min(found.values()) > 55, found


def test_int8_on_both_sides():
    spellings = {"mel": LEVELS["mel"], "masked": masked}
    _, results = compiled_together(spellings, recordings(2), "cortex-m0plus", activations="int8")
    assert min(decibels(*pair) for pair in results.values()) > 20


@pytest.mark.parametrize("length", [2, 7, 22, 400, 480, 512, 1001, fourier.LONGEST])
def test_the_largest_transform_fits_and_is_exact_to_a_few_steps(length):
    peak = 1 << 29 - fourier.growth_bits(length)
    x = torch.randint(-peak, peak, (3, length), generator=torch.Generator().manual_seed(0))
    x[0], x[1] = peak, peak * torch.cos(2 * torch.pi * torch.arange(length) / length).sign()
    exact = torch.view_as_real(torch.fft.rfft(x.double())) * (2 - length % 2)
    found = fourier.real_transform(x)
    assert found.abs().max() <= 1 << 30
    assert (found - exact).abs().max() < 8 * length**0.5


def test_training_reaches_through_the_transforms():
    def function(m, x):
        spectrum = stft(m.before(x[:, None])[:, 0], hop=32)
        mask = m.mask((MEL.T @ spectrum.abs().square() + 1e-3).log()).sigmoid()
        return torch.istft(spectrum * mask, 64, 32, window=HANN)

    torch.manual_seed(0)
    model = Lambda(function, before=torch.nn.Conv1d(1, 1, 3), mask=torch.nn.Conv1d(10, 33, 1))
    x = torch.randn(4, SAMPLES)
    batch = {"inputs": ({0: torch.export.Dim.AUTO},)}
    graph = torch.export.export(model, (x,), dynamic_shapes=batch).module(check_guards=False)
    prepared = prepare_qat_pt2e(graph, CortexMQuantizer(activations="int16"))
    prepared(x[:3]).square().sum().backward()
    gradients = [p.grad for p in prepared.parameters() if p.grad is not None]
    assert len(gradients) == 4 and all(g.any() and g.isfinite().all() for g in gradients)
    prepared(x)
    compiled = cortex_m.compile(convert_pt2e(prepared), x)
    assert decibels(model(x), compiled(x)) > 30


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: stft(x).angle(), "to keep its phases, multiply it by a mask"),
        (stft, "a complex tensor can only be"),
        (lambda x: torch.fft.ifft(stft(x)).real, "a complex tensor can only be"),
        (lambda x: torch.fft.rfft(F.relu(x), 20000).abs(), "must be 2 to 16,384"),
    ],
)
def test_what_is_refused(function, advice):
    with pytest.raises(cortex_m.CompileError, match=advice):
        cortex_m.compile(Lambda(lambda _, x: function(x)), recordings(2))
