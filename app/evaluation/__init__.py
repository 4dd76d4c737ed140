"""Scores a model's tool calls against expected ones, without running any tool."""

from handrail.evaluation.case import Case
from handrail.evaluation.results import Advice, Rate, Report, Result, Score
from handrail.evaluation.running import evaluate
from handrail.evaluation.scoring import Verdict, check
from handrail.evaluation.sources import load_cases

__all__ = ["Advice", "Case", "Rate", "Report", "Result", "Score", "Verdict", "check", "evaluate", "load_cases"]
