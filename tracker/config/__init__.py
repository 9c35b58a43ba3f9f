"""tracker.yaml: its shape, how it is read, and the versions that it describes."""

from tracker.config.loading import CONFIG_FILES, load_config, parse_assignments, suggest, validated
from tracker.config.schema import Config, GradingConfig, ModelConfig, Rows, ScoreConfig, SuiteConfig
from tracker.config.versions import ModelSpec, WithRegisteredPrompt
