"""Predict speech one sample at a time. docs/api.md describes the public names."""

from speechnlp.util.version import __version__ as __version__
lazy from speechnlp import lpc, plot
lazy from speechnlp.audio.reading import bundled, read_audio
lazy from speechnlp.audio.writing import write_audio
lazy from speechnlp.coding.codec import Coded, code, decode
lazy from speechnlp.coding.packets import Decoder, Encoder
lazy from speechnlp.evaluation.horizon import gain_by_horizon, predict_ahead
lazy from speechnlp.evaluation.modes import evaluate, score
lazy from speechnlp.evaluation.result import Evaluation
lazy from speechnlp.evaluation.surrogates import SurrogateTest, surrogate_test
lazy from speechnlp.experiments.code import compare_coders
lazy from speechnlp.experiments.corpus import score_corpus
lazy from speechnlp.experiments.gain import gain_by_order
lazy from speechnlp.experiments.iterate import free_runs
lazy from speechnlp.experiments.mackey_glass import repeat_mackey_glass
lazy from speechnlp.experiments.noise import gain_in_noise
lazy from speechnlp.experiments.phones import gain_by_phone
lazy from speechnlp.experiments.predict import compare
lazy from speechnlp.experiments.repair import Repaired, repair
lazy from speechnlp.experiments.system_identification import repeat_system_identification
lazy from speechnlp.lpc import lpc_frames
lazy from speechnlp.predictors.adaptive import OnlinePredictor, RLSPredictor
lazy from speechnlp.predictors.causal import stream
lazy from speechnlp.predictors.embedding import RegressorPredictor
lazy from speechnlp.predictors.linear import FixedLinearPredictor, LPCPredictor
lazy from speechnlp.predictors.networks import DynamicPredictor, LowDPredictor
lazy from speechnlp.predictors.protocol import Predictor
lazy from speechnlp.predictors.registry import make_predictor
lazy from speechnlp.rbf.estimators import DynamicRBFRegressor, LowDRBFRegressor
lazy from speechnlp.report.result import Result
lazy from speechnlp.restoration.detection import detect_damage
lazy from speechnlp.storage.models import load, save
lazy from speechnlp.synthesis.audio_result import play
lazy from speechnlp.synthesis.free_run import Sound, synthesize
lazy from speechnlp.synthesis.resynthesis import resynthesize
lazy from speechnlp.util.checks import InputError

__all__ = [
    "Coded",
    "Decoder",
    "DynamicPredictor",
    "DynamicRBFRegressor",
    "Encoder",
    "Evaluation",
    "FixedLinearPredictor",
    "InputError",
    "LPCPredictor",
    "LowDPredictor",
    "LowDRBFRegressor",
    "OnlinePredictor",
    "Predictor",
    "RLSPredictor",
    "RegressorPredictor",
    "Repaired",
    "Result",
    "Sound",
    "SurrogateTest",
    "bundled",
    "code",
    "compare",
    "compare_coders",
    "decode",
    "detect_damage",
    "evaluate",
    "free_runs",
    "gain_by_horizon",
    "gain_by_order",
    "gain_by_phone",
    "gain_in_noise",
    "load",
    "lpc",
    "lpc_frames",
    "make_predictor",
    "play",
    "plot",
    "predict_ahead",
    "read_audio",
    "repair",
    "repeat_mackey_glass",
    "repeat_system_identification",
    "resynthesize",
    "save",
    "score",
    "score_corpus",
    "stream",
    "surrogate_test",
    "synthesize",
    "write_audio",
]
