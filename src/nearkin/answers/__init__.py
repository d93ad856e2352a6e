"""Neighbours to answers: who votes, the vote, how far to trust it, and its explanation."""

from nearkin.answers.trust import Trust
from nearkin.answers.vote import Rule, Vote
from nearkin.answers.voters import Ballots, Targets, Voters

__all__ = ["Ballots", "Rule", "Targets", "Trust", "Vote", "Voters"]
