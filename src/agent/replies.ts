import type { ToolDefinition } from "../delegation/Tool.ts"

// What to make of a reply that has no tool calls, and yet is no answer as it stands.

/** Chat templates' own notation for a call, which a server without the right parser passes on as text. */
const taggedCall = new RegExp(
  [
    /<(?:tool_calls?|tool_use|tool_code|function_calls?)>\s*(?:[{[<`]|\w+\s*[<({\n])/,
    /<function(?:=|\s+name=)|<invoke\s+name=/,
    /\[TOOL_(?:CALLS|REQUEST)\]\s*(?:[{[]|\w+[{[])/,
    /<[|｜](?:tool[▁_]calls?\w*|python_tag|DSML|channel\|>commentary to=)/
  ]
    .map(({ source }) => source)
    .join("|"),
  "u"
)

/** These forms could be anything, so they count only with the name of a tool that is on offer. */
const plainCall = (tools: ReadonlyArray<ToolDefinition>): RegExp => {
  const tool = `(?:functions\\.)?(?:${tools.map(({ name }) => name).join("|")})`
  const named = `["'](?:name|tool|tool_name|function|action)["']\\s*:\\s*["']${tool}["'](?!\\s*,\\s*"description")`
  const given = `["'](?:arguments|parameters|args|input|tool_input|action_input)["']\\s*:`
  const json = `${named}[^{}]{0,200}${given}|${given}[^]{0,2000}?${named}`
  return new RegExp(
    `${json}|^\\[?${tool}\\((?:\\w+\\s*=|\\{)|^<${tool}>\\s*<\\w+>|^Action: ${tool}\\s+Action Input:`,
    "im"
  )
}

const announcement = /\b(?:I['’]ll|I will|I['’]m going to|I need to|let me(?! know)|let['’]s|calling)\b/i
const quotation = /\b(?:example|e\.g|like|such as|format|syntax|form|shows?|emits?|contains?)\b/i
const searched = 20_000

/**
 * Whether a reply tries to call a tool in its text. What leads up to the call tells an attempt from a quotation.
 * Under `expectsJson`, JSON is the answer, whatever it looks like.
 */
export const isWrittenCall = (reply: string, tools: ReadonlyArray<ToolDefinition>, expectsJson: boolean): boolean => {
  const text = reply.slice(0, searched).trim()
  if (tools.length === 0 || (expectsJson && /^(?:\{|\[(?!TOOL_)|```)/.test(text))) return false
  const tagged = taggedCall.exec(text)
  const call = tagged ?? (expectsJson ? null : plainCall(tools).exec(text))
  if (call === null) return false
  const before = text.slice(0, call.index)
  if (/(?:^|[^`])`[^`\n]*$/.test(before) && before.split("`").length % 2 === 0) return false
  const lead = (before.split(/```\w*\s*(?=[{[]|$)|[{[]\s*(?=["'{]|$)/)[0] ?? "").trim()
  const lastLine = lead.slice(lead.lastIndexOf("\n") + 1)
  if (lead === "" || announcement.test(lastLine)) return true
  const isFenced = before.split("```").length % 2 === 0
  return tagged !== null && !isFenced && /[\n.:!]\s*$/.test(before) && !quotation.test(lastLine)
}

const signOffLength = 300
const reportLength = 400

const pointsBack =
  /\b(?:see|as|is|are|report|summary|findings|results?|analysis|answer|details|(?:list|describ|provid|outlin|detail|not|stat)ed|shown|given|the)\s+above\b(?!\s+\d)|\b(?:previous|last|earlier|prior) (?:message|reply|response)\b/i

const courtesies = new Set(
  "above all already analysis answer are as complete completed details done findings finished for full have i in is it job last message my now ok please previous report results s see summary task that the work".split(
    " "
  )
)

const saysNothing = (text: string): boolean =>
  (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).every((word) => courtesies.has(word))

/**
 * The answer, given the texts that came beside the turn's tool calls. Those are narration and are dropped, unless the
 * last reply only signs off on a report among them.
 */
export const answerOf = (last: string, narration: ReadonlyArray<string>): string => {
  if (narration.length === 0 || last.length > signOffLength || last.trim() === "") return last
  const isEmpty = saysNothing(last)
  if (!pointsBack.test(last)) {
    const latest = narration.at(-1) ?? ""
    return isEmpty && latest.length >= reportLength ? `${latest}\n\n${last}` : last
  }
  const longest = Math.max(...narration.map(({ length }) => length))
  const report = narration.filter(({ length }) => length >= Math.min(reportLength, longest))
  return [...report, ...(isEmpty ? [] : [last])].join("\n\n")
}
