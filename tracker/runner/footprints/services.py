"""Tells a model provider, which the tracker takes as it does a litellm model, from a service that a team may deploy."""

import ipaddress
import re
from urllib.parse import urlsplit

from tracker.records.runs import Unseen

NATIVE_CLIENTS = {"grpc", "MySQLdb", "psycopg", "psycopg2", "pycurl", "pyodbc", "zmq"}
"""Modules that open connections where Python does not see it."""

_PROVIDERS = re.compile(
    r"(^|\.)(openai\.com|openai\.azure\.com|(services\.ai|cognitiveservices)\.azure\.com|anthropic\.com"
    r"|(generativelanguage|oauth2|[\w-]*aiplatform)\.googleapis\.com|bedrock-runtime\.[\w-]+\.amazonaws\.com"
    r"|mistral\.ai|cohere\.(com|ai)|groq\.com|together\.(xyz|ai)|fireworks\.ai|deepseek\.com|x\.ai|openrouter\.ai"
    r"|perplexity\.ai|cerebras\.ai|voyageai\.com|huggingface\.co)$"
)
_OLLAMA_PORT = "11434"


def service_at(host: str, port: str, *providers: str) -> Unseen | None:
    """None for a model provider: a known one, or one at an address that the providers' own variables give."""
    for address in map(urlsplit, providers):
        is_same_host = address.hostname == host or (_is_local(host) and _is_local(address.hostname or ""))
        if is_same_host and (not _is_local(host) or address.netloc.endswith(f":{port}")):
            return None
    if _PROVIDERS.search(host) or port == _OLLAMA_PORT:
        return None
    return "local service" if _is_local(host) else "remote service"


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
