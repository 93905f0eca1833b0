"""Chat templates with native tool calls, in the two styles."""

_JSON_CALL = "{{ {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}"
_XML_CALL = (
    "<function={{ call.function.name }}>\n{% for name, value in call.function.arguments.items() %}"
    "<parameter={{ name }}>\n{{ value }}\n</parameter>\n{% endfor %}</function>"
)


def _with_tools(call, opens_thinking):
    thinking = "{% else %}<think>{{ '\\n' }}" if opens_thinking else ""
    return (
        "{% for m in messages %}{% if m.role == 'tool' %}"
        "{% if loop.previtem.role != 'tool' %}<|im_start|>user{% endif %}"
        "{{ '\\n' }}<tool_response>\n{{ m.content }}\n</tool_response>"
        "{% if loop.last or loop.nextitem.role != 'tool' %}<|im_end|>\n{% endif %}"
        "{% else %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% if loop.first and tools %} You have: {{ tools | tojson }}{% endif %}"
        "{% for call in m.tool_calls or [] %}{{ '' if loop.first else '\\n' }}"
        "<tool_call>\n" + call + "\n</tool_call>{% endfor %}<|im_end|>\n{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n"
        "{% if enable_thinking is false %}<think></think>" + thinking + "{% endif %}{% endif %}"
    )


JSON_STYLE = _with_tools(_JSON_CALL, opens_thinking=False)
XML_STYLE = _with_tools(_XML_CALL, opens_thinking=False)
OPENS_THINKING = _with_tools(_XML_CALL, opens_thinking=True)
# A format that we do not read.
OTHER_STYLE = _with_tools("{{ call.function.name }}({{ call.function.arguments }})", False)


def template(message):
    opening = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    return "{% for m in messages %}" + message + "{% endfor %}" + opening


CHATML = template("<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n")


def rendered(tokenizer, *messages):
    chat = [{"role": role, "content": content} for role, content in messages]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
