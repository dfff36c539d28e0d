"""Checks a webhook's request, given as JSON in a file, with Standard Webhooks' own library."""

import json
import sys
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError

request = json.loads(Path(sys.argv[1]).read_text())
try:
    print(Webhook(sys.argv[2]).verify(request["body"], request["headers"])["id"])
except WebhookVerificationError:
    print("refused")
