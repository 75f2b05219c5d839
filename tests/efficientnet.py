"""EfficientNet-B0 (Tan and Le, 2019), with the names of the weights that timm publishes."""

import pytest

from networks import downloaded

torch = pytest.importorskip("torch")
nn = torch.nn
silu = nn.functional.silu

STAGES = (  # Blocks, kernel, stride and channels.
    (1, 3, 1, 16),
    (2, 3, 2, 24),
    (2, 5, 2, 40),
    (3, 3, 2, 80),
    (3, 5, 1, 112),
    (4, 5, 2, 192),
    (1, 3, 1, 320),
)


def convolution(before, after, kernel=1, stride=1, groups=1):
    return nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False)


class Excitation(nn.Module):
    def __init__(self, channels, squeezed):
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, channels, 1)

    def forward(self, x):
        means = x.mean((2, 3), keepdim=True)
        return x * self.conv_expand(silu(self.conv_reduce(means))).sigmoid()


class FirstBlock(nn.Module):
    def __init__(self, before, after, kernel, stride):
        super().__init__()
        self.conv_dw = convolution(before, before, kernel, stride, before)
        self.bn1 = nn.BatchNorm2d(before)
        self.se = Excitation(before, before // 4)
        self.conv_pw = convolution(before, after)
        self.bn2 = nn.BatchNorm2d(after)

    def forward(self, x):
        return self.bn2(self.conv_pw(self.se(silu(self.bn1(self.conv_dw(x))))))


class Block(nn.Module):
    def __init__(self, before, after, kernel, stride):
        super().__init__()
        wide = 6 * before
        self.conv_pw = convolution(before, wide)
        self.bn1 = nn.BatchNorm2d(wide)
        self.conv_dw = convolution(wide, wide, kernel, stride, wide)
        self.bn2 = nn.BatchNorm2d(wide)
        self.se = Excitation(wide, before // 4)
        self.conv_pwl = convolution(wide, after)
        self.bn3 = nn.BatchNorm2d(after)
        self.has_shortcut = stride == 1 and before == after

    def forward(self, x):
        y = silu(self.bn2(self.conv_dw(silu(self.bn1(self.conv_pw(x))))))
        y = self.bn3(self.conv_pwl(self.se(y)))
        return x + y if self.has_shortcut else y


class EfficientNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv_stem = convolution(3, 32, 3, 2)
        self.bn1 = nn.BatchNorm2d(32)
        self.blocks = nn.Sequential()
        before = 32
        for count, kernel, stride, after in STAGES:
            first = (Block if self.blocks else FirstBlock)(before, after, kernel, stride)
            others = (Block(after, after, kernel, 1) for _ in range(count - 1))
            self.blocks.append(nn.Sequential(first, *others))
            before = after
        self.conv_head = convolution(before, 1280)
        self.bn2 = nn.BatchNorm2d(1280)
        self.global_pool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Linear(1280, 1000)

    def forward(self, pixels):
        x = self.blocks(silu(self.bn1(self.conv_stem(pixels))))
        x = self.global_pool(silu(self.bn2(self.conv_head(x))))
        return {"logits": self.classifier(x.flatten(1))}


def efficientnet_b0():
    weights = downloaded("timm/efficientnet_b0.ra_in1k", "model.safetensors")
    model = EfficientNet().eval()
    model.load_state_dict(pytest.importorskip("safetensors.torch").load_file(weights))
    return model
