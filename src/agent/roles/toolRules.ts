import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { nearest } from "../../delegation/nearest.ts"
import type { Role } from "../../delegation/Role.ts"
import { ourToolName } from "../toolNames.ts"
import type { ToolKey } from "./keys.ts"

const ourTools = ["read", "write", "edit", "grep", "glob", "bash", "fetch", "mcp", "subagent"]

const toolsByName = new Map<string, ReadonlyArray<string>>([
  ...ourTools.map((tool) => [tool, [tool]] as const),
  ...["*", "all", "all tools", "inherit"].map((name) => [name, ourTools] as const),
  ["multiedit", ["edit"]],
  ["patch", ["edit"]],
  ["apply_patch", ["edit"]]
])

const plainNames = [...ourTools, "webfetch", "multiedit", "shell", "task", "agent"]

/** `*` stands for any text and `?` for one character, as in opencode. */
const toolsNamed = (written: string): ReadonlyArray<string> => {
  const name = written.trim().toLowerCase()
  const known = toolsByName.get(name) ?? toolsByName.get(ourToolName(name) ?? "")
  if (known !== undefined || !/^[a-z*?]*$/.test(name)) return known ?? []
  const wildcard = new RegExp(`^${name.replace(/\*+/g, ".*").replaceAll("?", ".")}$`)
  return [...new Set(plainNames.filter((plain) => wildcard.test(plain)).flatMap(toolsNamed))]
}

/** Whether a name that is none of our tools was probably meant as one, as `Bsah` and `Write/Edit` were. */
const isGarbled = (name: string): boolean =>
  name.split(/[^\w-]+/).some((word) => !name.startsWith("mcp") && nearest(word, plainNames) !== undefined)

/** Every way of writing a tool restriction comes down to a list of these, in which the last match wins. */
interface Rule {
  readonly name: string
  readonly effect: "allow" | "ask" | "deny"
  /** Set when the rule is about some uses of the tool only, as `Bash(git:*)` is. */
  readonly isPartial: boolean
}

/** Undefined stands for something that cannot be read. */
type Rules = ReadonlyArray<Rule | undefined>

const isPattern = (text: unknown): boolean => typeof text !== "string" || !/^\s*(\*{1,2}|\*\*\/\*)\s*$/.test(text)

/** Spaces separate names only where no word can be prose, so that "anything but Bash" never grants Bash. */
const namesIn = (item: string): ReadonlyArray<string> | undefined => {
  const words = item.split(/\s+/)
  const isOurs = (word: string): boolean => toolsNamed(word.replace("()", "")).length > 0
  if (isOurs(item) || !words.some(isOurs)) return [item]
  return words.every((word) => isOurs(word) || /^([A-Z][a-z]+[A-Z]|mcp__)/.test(word)) ? words : undefined
}

const listRules = (value: unknown, effect: Rule["effect"]): Rules => {
  const text = Array.isArray(value) && value.every(Predicate.isString) ? value.join(",") : value
  if (typeof text !== "string") return [undefined]
  return text
    .replace(/ ?\(([^()]*)\)/g, (_, pattern) => (isPattern(pattern) ? "()" : ""))
    .trim()
    .replace(/^\[(.*)\]$/s, "$1")
    .split(/[,;\n]/)
    .map((item) =>
      item
        .trim()
        .replace(/^- |["'`]/g, "")
        .trim()
    )
    .filter((item) => item !== "")
    .flatMap((item): Rules => {
      const isWellFormed = /^(\*$|[\p{L}@][\p{L}\d_*?.:/@ ()-]*$)/u.test(item) && !/\((?!\))|^(true|false)$/i.test(item)
      const names = isWellFormed ? namesIn(item) : undefined
      return (
        names?.map((name) => ({ name: name.replace("()", ""), effect, isPartial: name.endsWith("()") })) ?? [undefined]
      )
    })
}

const ruleOf = (name: unknown, pattern: unknown, value: unknown): Rule | undefined => {
  const word = Predicate.isObject(value) ? "" : String(value).trim().toLowerCase()
  const effect = /^(allow|true|yes|on)$/.test(word) ? "allow" : /^(deny|false|no|off)$/.test(word) ? "deny" : word
  const isEffect = effect === "allow" || effect === "ask" || effect === "deny"
  return isEffect && typeof name === "string" ? { name, effect, isPartial: isPattern(pattern) } : undefined
}

/** `bash: false`, `bash: deny`, or `bash` with a map from patterns to effects. */
const mapRules = (map: Record<string, unknown>): Rules =>
  Object.entries(map).flatMap(([key, value]): Rules => {
    const [name = "", pattern = "*"] = key.split(/[()]/)
    if (!Predicate.isRecord(value) || Object.keys(value).length === 0) return [ruleOf(name, pattern, value)]
    return Object.entries(value).map(([resource, effect]) => ruleOf(name, resource, effect))
  })

const permissionRules = (value: unknown): Rules => {
  if (Predicate.isRecord(value)) return mapRules(value)
  if (!Array.isArray(value)) return /^\s*(\[\])?\s*$/.test(String(value)) ? [] : [ruleOf("*", "*", value)]
  return value.map((rule: unknown) =>
    Predicate.isRecord(rule) ? ruleOf(rule.action, rule.resource ?? "*", rule.effect) : undefined
  )
}

const denyAll: Rule = { name: "*", effect: "deny", isPartial: false }

/** Repeats for the tool `also` each rule that is about `tool` alone and that passes `applies`. */
const extend = (rules: Rules, tool: string, also: string, applies: (rule: Rule) => boolean): Rules =>
  rules.flatMap((rule) =>
    rule !== undefined && toolsNamed(rule.name).join() === tool && applies(rule)
      ? [rule, { ...rule, name: also }]
      : [rule]
  )

const restricts = ({ effect }: Rule): boolean => effect !== "allow"

/** To opencode, `edit` and `write` are one permission. */
const toolMapRules = (map: Record<string, unknown>): Rules => {
  const rules = mapRules(map)
  const allowsEdit = rules.some((rule) => rule?.name.toLowerCase() === "edit" && !restricts(rule))
  const againstEdit = rules.filter(
    (rule) => rule !== undefined && restricts(rule) && toolsNamed(rule.name).join() === "edit"
  )
  // These come last, so that `write: true` cannot undo them.
  const againstBoth = extend(againstEdit, "edit", "write", restricts)
  return [...extend(rules, "write", "edit", (rule) => restricts(rule) && !allowsEdit), ...againstBoth]
}

const rulesOf = (key: ToolKey, value: unknown, isOpencode: boolean): Rules => {
  // A path that may not be edited may not be written either.
  if (key === "disallowedtools") return extend(listRules(value, "deny"), "edit", "write", (rule) => rule.isPartial)
  // This one permission covers every way of changing a file.
  if (key === "permission") return extend(permissionRules(value), "edit", "write", () => true)
  if (!Predicate.isRecord(value)) return [denyAll, ...listRules(value, "allow")]
  // opencode leaves on what a map does not mention. Elsewhere, only a map of refusals can mean that.
  const rules = toolMapRules(value)
  const leavesRestOn = isOpencode || (rules.length > 0 && rules.every((rule) => rule?.effect === "deny"))
  return leavesRestOn ? rules : [denyAll, ...rules]
}

export interface Toolset {
  /** Undefined means every tool. */
  readonly tools: ReadonlyArray<string> | undefined
  readonly mcp: Role["mcp"]
  readonly notes: ReadonlyArray<string>
}

/** A name that we do not know may be a server's tool. It grants one only if it is spelled as such. */
const isAboutServers = (rule: Rule, isOpencode: boolean): boolean =>
  toolsNamed(rule.name).length === 0
    ? restricts(rule) || (isOpencode ? /[_*]/ : /^mcp_|\//i).test(rule.name)
    : restricts(rule) && /[*?]/.test(rule.name)

/** One key's rules as `Role.mcp` holds them. Only those from the last one about all servers can matter. */
const mcpRules = (rules: ReadonlyArray<Rule>, isOpencode: boolean): ReadonlyArray<string> => {
  const patterns = rules.flatMap((rule) => {
    const pattern = toolsNamed(rule.name).includes("mcp") ? "*" : isAboutServers(rule, isOpencode) && rule.name.trim()
    return pattern === false ? [] : restricts(rule) ? [`!${pattern}`] : rule.isPartial ? [] : [pattern]
  })
  return patterns.slice(Math.max(0, patterns.lastIndexOf("*"), patterns.lastIndexOf("!*")))
}

/** The tools of which every key in the file allows every use. We cannot enforce a pattern, and nobody is there to ask. */
export const toolsetOf = (
  values: ReadonlyArray<readonly [ToolKey, unknown]>,
  isOpencode: boolean
): Either.Either<Toolset, string> => {
  const refused = new Set<string>()
  const conditional = new Set<string>()
  const unknown = new Set<string>()
  const notes = new Set<string>()
  const mcp: Array<ReadonlyArray<string>> = []
  for (const [key, value] of values) {
    const verdicts = new Map<string, Rule["effect"]>()
    // grep would show a file that may not be read.
    const rules = extend(rulesOf(key, value, isOpencode), "read", "grep", (rule) => rule.isPartial && restricts(rule))
    for (const rule of rules) {
      if (rule === undefined) return Either.left(`its ${key} cannot be read as a list or map of tool names`)
      const tools = toolsNamed(rule.name)
      if (tools.length === 0 && restricts(rule) && isGarbled(rule.name)) {
        return Either.left(
          `its ${key} restricts ${JSON.stringify(rule.name.replace(/[^ -~]/g, "?").slice(0, 40))}, which is close to a tool's name but is not one`
        )
      }
      if (tools.length === 0 && rule.effect !== "deny" && !isAboutServers(rule, isOpencode)) unknown.add(rule.name)
      if (tools.length === 1 && tools[0] !== rule.name.toLowerCase()) notes.add(`${rule.name} is read as ${tools[0]}`)
      for (const tool of tools) {
        const changesSomeUses = rule.isPartial && rule.effect !== (verdicts.get(tool) ?? "allow")
        if (changesSomeUses || !rule.isPartial) verdicts.set(tool, changesSomeUses ? "ask" : rule.effect)
      }
    }
    const patterns = mcpRules(rules.filter(Predicate.isNotUndefined), isOpencode)
    const isRefusal = (pattern: string): boolean => pattern.startsWith("!")
    const refusesAll = patterns[0] === "!*" && patterns.every(isRefusal)
    verdicts.set("mcp", refusesAll ? "deny" : "allow")
    if (!refusesAll && patterns.some(isRefusal)) mcp.push(patterns)
    for (const [tool, verdict] of verdicts)
      if (verdict !== "allow") (verdict === "deny" ? refused : conditional).add(tool)
  }
  for (const tool of conditional)
    if (!refused.has(tool)) notes.add(`${tool} is withheld, as the file allows it only by pattern or after asking`)
  if (unknown.size > 0) notes.add(`unknown tools are dropped: ${[...unknown].join(", ")}`)
  const tools = ourTools.filter((tool) => !refused.has(tool) && !conditional.has(tool))
  return Either.right({
    tools: tools.length < ourTools.length ? tools : undefined,
    mcp: mcp.length > 0 ? mcp : undefined,
    notes: [...notes]
  })
}
