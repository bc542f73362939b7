"""The networks as their papers write them, with an edge tensor and PyTorch's own batch norm."""

import torch
from torch import nn


def block(layer, convolution, norm):
    """A convolution, batch norm and activation with a copy of one of our layers' weights."""
    outputs, inputs = layer.linear.weight.shape
    modules = nn.Sequential(
        convolution(inputs, outputs, 1, bias=False), norm(outputs), nn.LeakyReLU(layer.slope)
    ).to(layer.linear.weight)
    modules[0].weight.data.copy_(layer.linear.weight.view_as(modules[0].weight))
    modules[1].load_state_dict(layer.norm.state_dict())
    return modules


class TextbookPointNet(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.layers = nn.Sequential(*(block(x, nn.Conv1d, nn.BatchNorm1d) for x in ours.layers))
        self.wide = block(ours.wide, nn.Conv1d, nn.BatchNorm1d)

    def per_point(self, points):
        return self.wide(self.layers(points.transpose(1, 2)))

    def forward(self, points):
        return self.per_point(points).max(2).values


class TextbookDGCNN(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.layers = nn.ModuleList(block(x, nn.Conv2d, nn.BatchNorm2d) for x in ours.layers)
        self.wide = block(ours.wide, nn.Conv1d, nn.BatchNorm1d)

    def per_point(self, points):
        features, outputs = points, []
        clouds, count, _ = points.shape
        offsets = torch.arange(clouds, device=points.device)[:, None, None] * count
        for layer in self.layers:
            norms = features.square().sum(2)
            nearness = 2 * features @ features.transpose(1, 2) - norms[:, None] - norms[:, :, None]
            others = features.flatten(0, 1)[nearness.topk(20).indices + offsets]
            centres = features[:, :, None].expand_as(others)
            edges = torch.cat([others - centres, centres], dim=3).permute(0, 3, 1, 2)
            features = layer(edges).max(3).values.transpose(1, 2)
            outputs.append(features)
        return self.wide(torch.cat(outputs, dim=2).transpose(1, 2))

    def forward(self, points):
        return self.per_point(points).max(2).values
