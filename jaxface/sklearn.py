"""scikit-learn estimators, for `Pipeline` and `GridSearchCV`. Needs the `sklearn` extra."""

from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float, Shaped
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxface import methods
from jaxface.data.faces import Faces
from jaxface.pipeline.method import Method
from jaxface.recognition.fit import fit
from jaxface.recognition.model import Model
from jaxface.recognition.verbs import embed, predict, score
from jaxface.runtime.checks import require
from jaxface.tuning.tune import tune


def _one_size(X: Any) -> Any:
    require(
        not isinstance(X, list | tuple) or len({np.shape(image) for image in X}) <= 1,
        "The images differ in shape. Bring them to one size with jf.preprocess.resize.",
    )
    return X


class _FaceEstimator(BaseEstimator):
    """Takes `(images, height, width)`, or rows of pixels or features.

    As is usual in scikit-learn, float64 input is worked on in float64; float32 is faster.

    Args:
        method: A preset's name, or a `Method`.
        settings: Arguments for the preset, such as `{"beta": 0.5}`.
        image_shape: The `(height, width)` to fold rows into. Without it they are feature vectors.
        tune: Whether to tune the method's weights on the training images first.
    """

    def __init__(
        self,
        method: str | Method = "ridge-lda",
        settings: dict[str, Any] | None = None,
        image_shape: tuple[int, int] | None = None,
        tune: bool = False,
    ):
        self.method, self.settings, self.image_shape, self.tune = (
            method,
            settings,
            image_shape,
            tune,
        )

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, _one_size(X), y, allow_nd=True)  # pyright: ignore
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        require(len(self.classes_) > 1, "There is only one class. Add images of another person.")
        self.float64_ = X.dtype == np.float64
        with jax.enable_x64(self.float64_):
            self.model_ = jax.device_get(self._fitted(Faces(self._folded(X), labels)))
        return self

    def _fitted(self, faces: Faces) -> Model:
        method = self.method
        if isinstance(method, str):
            method = methods.by_name(method, **(self.settings or {}))
        else:
            require(not self.settings, "settings go with a preset's name, not with a Method.")
        method = tune(method, faces)[0] if self.tune else method
        return fit(method, faces, calibrate=False)

    def _folded(self, X: np.ndarray) -> np.ndarray:
        if self.image_shape is None:
            return X
        require(
            np.prod(self.image_shape) == X[0].size,
            f"image_shape is {self.image_shape}, but each row has {X[0].size} values. Pass the "
            "(height, width) that the rows were flattened from.",
        )
        return X.reshape(len(X), *self.image_shape)

    def _apply(self, verb: Any, X: Any) -> np.ndarray:
        check_is_fitted(self)
        checked: Any = validate_data(self, _one_size(X), allow_nd=True, reset=False)
        with jax.enable_x64(self.float64_):
            return np.array(verb(self.model_, self._folded(checked)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.three_d_array = True
        return tags


class FaceClassifier(ClassifierMixin, _FaceEstimator):
    """Names the nearest training person."""

    def predict(self, X: Any) -> Shaped[np.ndarray, " images"]:
        labels = self._apply(predict, X)
        return self.classes_[labels]

    def decision_function(self, X: Any) -> Float[np.ndarray, "images ..."]:
        scores = self._apply(score, X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


class FaceTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _FaceEstimator):
    """Gives the codes. A complex feature becomes two columns, which keeps distances as they are."""

    @property
    def _n_features_out(self) -> int:
        codes = self.model_.gallery.codes
        return codes.shape[1] * (2 if np.iscomplexobj(codes) else 1)

    def transform(self, X: Any) -> Float[np.ndarray, "images features"]:
        codes = np.ascontiguousarray(self._apply(embed, X))
        return codes.view(codes.real.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
