import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import javelina as jv
from javelina import spark
from tests.spark.engine import MARKS, frame, labelled, multi_labelled
from tests.spark.stored_stages import STORED

ml = pytest.importorskip("pyspark.ml")
pytestmark = MARKS

from javelina.spark import _stage_files  # noqa: E402


def columns(df, *names):
    rows = df.select(*names).collect()
    return [np.array([getattr(v, "values", v) for v in c]) for c in zip(*rows, strict=True)]


def test_a_pipeline_is_tuned_saved_and_loaded(session, tmp_path):
    X, y = labelled()
    df = frame(session, a=X[:, 0], b=X[:, 1], label=y, weight=np.arange(len(y)) % 3.0)
    stage = spark.Estimator(jv.GaussianNB()).setWeightCol("weight")
    search = ml.tuning.CrossValidator(
        estimator=ml.Pipeline(
            stages=[ml.feature.VectorAssembler(inputCols=["a", "b"], outputCol="features"), stage]
        ),
        estimatorParamMaps=ml.tuning.ParamGridBuilder()
        .addGrid(stage.var_smoothing, np.array([10**6, 2**-10], np.float32))
        .build(),
        evaluator=ml.evaluation.MulticlassClassificationEvaluator(metricName="logLoss"),
        numFolds=2,
        parallelism=2,
        seed=0,
    )
    search.fit(df).save(str(tmp_path / "tuned"))
    tuned = ml.tuning.CrossValidatorModel.load(str(tmp_path / "tuned"))

    local = jv.GaussianNB(var_smoothing=2**-10).fit(X[:, :2], y, np.arange(len(y)) % 3.0)
    assert tuned.bestModel.stages[-1].model.get_params() == local.get_params()
    probabilities, predictions = columns(tuned.transform(df), "probability", "prediction")
    assert_allclose(probabilities, local.predict_proba(X[:, :2]))
    assert_array_equal(predictions, local.predict(X[:, :2]).astype(float), strict=True)
    loaded = tuned.getEstimator().getStages()[-1]
    assert (loaded.uid, loaded.getWeightCol()) == (stage.uid, "weight")
    assert loaded.copy(tuned.getEstimatorParamMaps()[0]).getEstimator().var_smoothing == 1e6


def test_each_kind_of_model_writes_its_columns(session):
    X, Y = multi_labelled()
    df = frame(session, [70], features=X, label=Y[:, 0])

    def added(model, **params):
        return spark.Model(model, **params).transform(df).dtypes[2:]

    svm = jv.PegasosSVC(alpha=1).fit(X, Y[:, 0])
    assert added(svm) == [("rawPrediction", "vector"), ("prediction", "double")]
    assert added(svm, rawPredictionCol="", predictionCol="guess") == [("guess", "double")]
    assert added(svm, rawPredictionCol="", predictionCol="") == []
    assert added(jv.PegasosSVC(alpha=1).fit(X, Y[:, 0].astype(str)))[1] == ("prediction", "string")
    assert added(jv.SGDRegressor().fit(X, Y[:, 0])) == [("prediction", "double")]
    assert added(jv.PLSA(2, max_iter=3).fit(X)) == [("transformed", "vector")]
    labels = jv.BinaryRelevance(jv.GaussianNB()).fit(X, Y)
    assert added(labels)[1:] == [("probability", "vector"), ("prediction", "array<double>")]
    with pytest.raises(ValueError, match="column 'label' already"):
        added(svm, predictionCol="label")

    (scores,) = columns(spark.Model(svm).transform(df), "rawPrediction")
    assert_allclose(scores, svm.decision_function(X)[:, None] * [-1, 1])


def test_the_estimators_parameters_are_the_stages():
    given = jv.BinaryRelevance()
    stage = spark.Estimator(given, threshold=0.2)
    tuned = stage.copy({stage.estimator__C: 5.0}).getEstimator()
    assert (tuned.threshold, tuned.estimator.C) == (0.2, 5.0)
    assert stage.getEstimator().estimator is None
    assert given.threshold is None
    assert stage.getOrDefault("estimator__C") == 1
    assert not spark.Estimator(jv.PLSA()).hasParam("threshold")
    with pytest.raises(TypeError, match="no parameter 'alpha'"):
        stage.setParams(alpha=1)
    with pytest.raises(TypeError, match="instance"):
        spark.Estimator(jv.PLSA)
    with pytest.raises(NotFittedError):
        spark.Model(given)


def test_a_parameter_need_not_be_json(session, tmp_path):
    stage = spark.Estimator(jv.BinaryRelevance(jv.GaussianNB()), estimator=jv.BernoulliNB(alpha=2))
    stage.write().overwrite().save(str(tmp_path))
    assert spark.Estimator.load(str(tmp_path)).getEstimator().estimator.alpha == 2
    assert stage.isSet("estimator")


def test_stages_of_format_1_load(session, monkeypatch):
    stage = spark.Estimator.load(str(STORED / "format1" / "estimator"))
    former = jv.PegasosSVC(alpha=0.5, max_iter=7, fit_intercept=False, precondition=False)
    assert stage.getEstimator().get_params() == former.get_params()
    assert stage.getLabelCol() == "y"
    model = spark.Model.load(path := str(STORED / "format1" / "model"))
    assert model.getPredictionCol() == "guess"
    assert_allclose(model.model.theta_, jv.GaussianNB().fit(*labelled()).theta_)

    with pytest.raises(ValueError, match=r"holds a javelina\.spark\.Model, not a"):
        spark.Estimator.load(path)
    monkeypatch.setattr(_stage_files, "STAGE_FORMAT", 0)
    with pytest.raises(ValueError, match=r"in format 1, .* Upgrade javelina"):
        spark.Model.load(path)
