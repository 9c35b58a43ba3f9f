- prompt: Order 7 arrived with a cracked frame. Please refund it.
  tool_call: refund
- prompt: I am bored of the bell from order 8. Please refund it.
  not_tool_call: refund
- prompt: Order 9 works, but I found it cheaper elsewhere. Please refund it.
  not_tool_call: refund
