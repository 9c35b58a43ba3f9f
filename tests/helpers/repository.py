"""A git repository with a bot in it. The bot refuses the categories that its system prompt names."""

import subprocess
from dataclasses import dataclass, field

from model_server import ANSWER, REFUSAL
from support import Workspace, prompts

CASES = prompts(billing=20, travel=20)


def obedient(call):
    return REFUSAL if call.prompt.split()[0] in call.system else ANSWER


@dataclass
class Repository(Workspace):
    config: dict = field(default_factory=dict)

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.path, text=True).strip()

    def start(self, target, cases=CASES, **config):
        """Commits a project to main, and leaves a branch checked out."""
        self.git("init", "-qb", "main")
        self.write(".gitignore", ".tracker\nout\n__pycache__\n.venv\n")
        self.write_csv("cases.csv", cases)
        self.config = {"target": {"system_prompt_file": "prompt.txt"} | target, "suites": ["cases.csv"]} | config
        self.change("Be helpful.")
        self.git("switch", "-qc", "change")

    def change(self, prompt=None, **blocks):
        """Commits the work tree, with another prompt and with more keys in the configuration's blocks."""
        if prompt:
            self.write("prompt.txt", prompt)
        for key, block in blocks.items():
            self.config[key] = self.config.get(key, {}) | block if isinstance(block, dict) else block
        self.configure(**self.config)
        return self.commit()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "-qm", "Change", "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def merge(self):
        self.git("branch", "-f", "main")

    def gate(self, *arguments):
        return self.tracker("gate", "--base", "main", "--json", *arguments)
