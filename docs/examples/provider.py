"""A stand-in for your payment provider's client, on a network that loses messages."""

from collections import Counter
from dataclasses import dataclass, field

# Its answers are already in Counterfoil's words. Real code translates the provider's.
Answer = dict[str, str]


@dataclass
class Provider:
    orders: dict[str, Answer] = field(default_factory=dict)
    refunds: dict[str, Answer] = field(default_factory=dict)
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)

    def lose_first(self, message: str, number: str) -> None:
        self.calls[message, number] += 1
        if self.calls[message, number] == 1:
            print(f"  lost: {message}")
            raise TimeoutError

    def create(self, number: str, amount: str, currency: str) -> Answer:
        order = {"outcome": "pending", "amount": amount, "currency": currency}
        self.orders.setdefault(number, order)
        self.lose_first("the reply to a create", number)
        return self.orders[number]

    def pay(self, number: str) -> None:
        """The payer pays, and no notification is sent."""
        self.orders[number] |= {"outcome": "succeeded", "channel_serial": f"S{number}"}

    def query(self, number: str) -> Answer:
        return self.orders.get(number, {"outcome": "not_found"})

    def close(self, number: str) -> Answer:
        if self.query(number)["outcome"] == "succeeded":
            return {"outcome": "already_paid"}
        self.orders[number] = {"outcome": "closed"}
        self.lose_first("the reply to a close", number)
        return self.orders[number]

    def refund(self, number: str, amount: str) -> Answer:
        self.lose_first("a refund request", number)
        # One number is paid once, however often it is sent.
        self.refunds.setdefault(number, {"outcome": "succeeded", "amount": amount})
        self.lose_first("the reply to a refund", number)
        return self.refunds[number]

    def query_refund(self, number: str) -> Answer:
        return self.refunds.get(number, {"outcome": "not_found"})
