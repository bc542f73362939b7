import pytest
import torch

from fewpoint import FewpointError, create_encoder
from fewpoint.encoders import ENCODERS


@pytest.mark.parametrize("name", ENCODERS)
@torch.no_grad()
def test_an_embedding_depends_on_its_own_points_in_any_order(name):
    torch.manual_seed(0)
    encoder = create_encoder(name).eval()
    clouds = (torch.rand(3, 100, 3) ** 2 - 0.3) * torch.tensor([1, 0.5, 0.7])
    out = encoder(clouds)
    assert out.shape == (3, encoder.parts * encoder.dim) and out.dtype == torch.float32
    apart = (out[0] - out[1]).norm()
    assert (encoder(clouds[1:2])[0] - out[1]).norm() < 1e-4 * apart
    assert (encoder(clouds[:1, torch.randperm(100)])[0] - out[0]).norm() < 0.1 * apart


def test_wrong_names_and_settings_are_refused():
    with pytest.raises(FewpointError, match=r"unknown encoder 'dgcn'; choose from .*dgcnn"):
        create_encoder("dgcn")
    with pytest.raises(FewpointError, match="geometry has no pooling"):
        create_encoder("geometry", pooling="spf")
