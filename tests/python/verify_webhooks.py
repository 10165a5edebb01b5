"""Verifies deliveries with the Standard Webhooks library, and prints each one's type, or null if it is refused."""

import json
import sys
from typing import Any

from standardwebhooks import Webhook, WebhookVerificationError


def verified_type(secret: str, delivery: dict[str, Any]) -> str | None:
    try:
        return Webhook(secret).verify(delivery["body"], delivery["headers"])["type"]
    except WebhookVerificationError:
        return None


if __name__ == "__main__":
    print(json.dumps([verified_type(*case) for case in json.loads(sys.argv[1])]))
