"""Chooses the space, k and the weights of the vote, by trying them on known rows that are held out."""

from nearkin.learn.choosing import Choice, choose
from nearkin.learn.known import Known
from nearkin.learn.leaks import giveaways
from nearkin.learn.order import Order, canonical_order

__all__ = ["Choice", "Known", "Order", "canonical_order", "choose", "giveaways"]
