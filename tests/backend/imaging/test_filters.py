import numpy as np
import pytest

from l2r.imaging.filters import inpaint_push_pull


@pytest.mark.parametrize("seed", range(5))
def test_inpainting_preserves_known_values_and_their_range(seed):
    rng = np.random.default_rng(seed)
    image = rng.uniform(2, 3, (*rng.integers(20, 90, 2), 3)).astype(np.float32)
    is_known = rng.random(image.shape[:2]) < 0.05
    inpainted = inpaint_push_pull(image * is_known[..., None], is_known)
    assert inpainted[is_known] == pytest.approx(image[is_known])
    assert inpainted.min() >= 2 and inpainted.max() <= 3
