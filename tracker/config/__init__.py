"""tracker.yaml: its shape, how it is read, and the versions that it describes."""

from tracker.config.loading import load_config, parse_assignments, suggest, validated
from tracker.config.schema import Config, GradingConfig, ModelConfig, SuiteConfig
from tracker.config.versions import ModelSpec, WithRegisteredPrompt

__all__ = [
    "Config",
    "GradingConfig",
    "ModelConfig",
    "ModelSpec",
    "SuiteConfig",
    "WithRegisteredPrompt",
    "load_config",
    "parse_assignments",
    "suggest",
    "validated",
]
