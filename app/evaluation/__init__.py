"""Scores models on cases, by the calls that they make, and on jobs, by the state that they leave."""

from handrail.evaluation.case import Case
from handrail.evaluation.loading import load_cases
from handrail.evaluation.results import Advice, Rate, Report, Result, Score
from handrail.evaluation.running import evaluate
from handrail.evaluation.scoring import Verdict, check

__all__ = ["Advice", "Case", "Rate", "Report", "Result", "Score", "Verdict", "check", "evaluate", "load_cases"]
