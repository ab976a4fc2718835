"""The parameter shapes of models of four sizes."""


def resnet18():
    shapes, before = [(64, 3, 7, 7), (64,), (64,)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        shapes += [
            (width, before, 3, 3),
            (width,),
            (width,),
            (width, width, 3, 3),
            (width,),
            (width,),
        ]
        if width != before:
            shapes += [(width, before, 1, 1), (width,), (width,)]
        before = width
    return [*shapes, (1000, 512), (1000,)]


SHAPES = {
    "4 tiny arrays": [(10, 10), (10,), (10, 10), (10,)],
    "200 small arrays": [(64, 60), (64,)] * 100,
    "one of 250,000": [(500, 500)],
    "ResNet-18": resnet18(),
}
