"""Scores a model's tool calls against expected ones, without running any tool."""
