"""A small perceptron on frozen DINOv2 features that tells people, with their clothes, from everything else."""

from torch import Tensor, nn

from . import dinov2

BACKBONE_LAYERS = (5, 8, 11)
SUBDIVISION = 4  # logits along each side of a patch
FEATURE_WIDTH = len(BACKBONE_LAYERS) * dinov2.WIDTH
_HIDDEN_WIDTH = 64


class PersonProbe(nn.Module):
    """Classifies every patch independently. `standardiser` holds the statistics of the training features."""

    def __init__(self) -> None:
        super().__init__()
        self.standardiser = nn.BatchNorm1d(FEATURE_WIDTH, affine=False, momentum=None)
        self.classifier = nn.Sequential(
            nn.Linear(FEATURE_WIDTH, _HIDDEN_WIDTH), nn.GELU(), nn.Linear(_HIDDEN_WIDTH, SUBDIVISION**2)
        )

    def forward(self, features: Tensor) -> Tensor:
        """Return logits [SUBDIVISION * rows, SUBDIVISION * columns] for `features` [1, channels, rows, columns]."""
        logits = self.classifier(self.standardiser(features[0].flatten(1).T))
        return nn.functional.pixel_shuffle(logits.T.unflatten(1, features.shape[2:]), SUBDIVISION)[0]
