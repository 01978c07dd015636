// ChatML with tool calls as JSON in tags, which both servers know how to parse.

export const jinja = `{% if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ "user" if message.role == "tool" else message.role }}
{% if message.role == "tool" %}<tool_response>{{ message.content }}</tool_response>{% else %}{{ message.content or "" }}{% endif %}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}`

/** As Mistral's templates do, it refuses a history in which user and answer do not take turns, tool rounds aside. */
export const strictJinja = `{% set turn = namespace(user=true) %}{% for message in messages %}
{%- if message.role == "user" or (message.role == "assistant" and not message.tool_calls) %}
{%- if (message.role == "user") != turn.user %}{{ raise_exception("Conversation roles must alternate user/assistant/user/assistant") }}{% endif %}
{%- set turn.user = not turn.user %}{% endif %}{% endfor %}${jinja}`

/** Ollama's templates are Go's. */
export const modelfile = `FROM ./model.gguf
PARAMETER num_thread 1
TEMPLATE """{{ if .Tools }}<|im_start|>system
{{ range .Tools }}{{ . }}
{{ end }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ if eq .Role "tool" }}user
<tool_response>{{ .Content }}</tool_response>{{ else }}{{ .Role }}
{{ .Content }}{{ end }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
`
