import * as Schema from "@effect/schema/Schema"
import * as Arr from "effect/Array"
import * as Either from "effect/Either"
import { argumentsOf, type InvalidArguments, Text, Whole } from "./Arguments.ts"
import { nearest } from "./nearest.ts"
import type { Role } from "./Role.ts"
import type { ToolDefinition, ToolResult } from "./Tool.ts"
import { clip } from "./text.ts"

// How a parent learns of roles: from a list in the tool's description while that can say what each is for, else by search.

const listLimit = 4000
const longestLine = 300
const shortestDescription = 60
const pageSize = 10

const oneLine = (text: string, limit: number): string => clip(text.replace(/\s+/g, " "), limit)

/** Descriptions shrink to share the space. Undefined if too little of one would be left. */
const listOf = (roles: ReadonlyArray<Role>): string | undefined => {
  const room = Math.min(longestLine, Math.floor(listLimit / roles.length)) - 3
  const fits = roles.every(
    ({ name, description }) => name.length + Math.min(description.length, shortestDescription) <= room
  )
  return fits
    ? roles.map(({ name, description }) => `${name}: ${oneLine(description, room - name.length)}`).join("\n")
    : undefined
}

export const needsSearch = (roles: ReadonlyArray<Role> = []): boolean => listOf(roles) === undefined

/** The end of the `subagent` tool's description. */
export const describeRoles = (roles: ReadonlyArray<Role>): string => {
  const list = listOf(roles)
  return list === undefined
    ? `\nThere are ${roles.length} roles for agent. Find one with subagent_roles.`
    : `\nRoles for agent (${roles.length}):\n${list}`
}

/** Cut short, so that "review" finds "reviewer" and "tests" finds "testing". Scripts without spaces go by character. */
const termsIn = (text: string): ReadonlyArray<string> =>
  (
    text
      .replace(/\p{sc=Han}|\p{sc=Hiragana}|\p{sc=Katakana}/gu, " $& ")
      .toLowerCase()
      .match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}+#]*/gu) ?? []
  ).map((word) => word.replace(/(?<=...)(ing|ers?|e?s|ed|e)$/, "").slice(0, 6))

/** The roles that share a word with `query`, best first. A rare word counts for more, and so does one in the name. */
const ranked = (roles: ReadonlyArray<Role>, query: string): ReadonlyArray<Role> => {
  const entries = roles.map((role) => ({
    role,
    name: new Set(termsIn(role.name)),
    about: new Set(termsIn(role.description)),
    score: role.name.toLowerCase() === query.trim().toLowerCase() ? Number.MAX_SAFE_INTEGER : 0
  }))
  for (const term of new Set(termsIn(query))) {
    const hits = entries.filter(({ name, about }) => name.has(term) || about.has(term))
    const rarity = Math.log(1 + roles.length / hits.length)
    for (const hit of hits) hit.score += rarity * (hit.name.has(term) ? 2 : 1)
  }
  return entries
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .map(({ role }) => role)
}

/** What to tell a parent that asked for a role that does not exist. */
export const otherRoles = (roles: ReadonlyArray<Role>, asked: string): string => {
  const names = roles.map(({ name }) => name)
  if (roles.length === 0) return "there are no roles, so leave it out"
  if (!needsSearch(roles)) return `use one of ${names.join(", ")}`
  const similar = ranked(roles, clip(asked, 200)).map(({ name }) => name)
  const close = Arr.dedupe([...Arr.fromNullable(nearest(asked, names)), ...similar.slice(0, 5)])
  return `${close.length > 0 ? `the nearest are ${close.join(", ")}, or ` : ""}search with subagent_roles`
}

const searchArguments = argumentsOf(
  Schema.Struct({
    query: Schema.optional(Text(1000, "Words for the job. Without it, all are listed")),
    offset: Schema.optional(Whole(0))
  }),
  { aliases: { query: ["search", "q", "keywords"] } }
)

export const rolesTool: ToolDefinition = {
  name: "subagent_roles",
  description: "Search the roles by what they are for.",
  parameters: searchArguments.parameters
}

export const searchRoles = (roles: ReadonlyArray<Role>, input: unknown): Either.Either<ToolResult, InvalidArguments> =>
  Either.map(searchArguments.decode(input), ({ query, offset = 0 }) => {
    const found = query === undefined ? roles : ranked(roles, query)
    const end = offset + pageSize
    return {
      roles: found
        .slice(offset, end)
        .map(({ name, description }) => ({ name, description: oneLine(description, longestLine) })),
      total: found.length,
      ...(end < found.length && { next_offset: end }),
      ...(found.length === 0 && { hint: "Try other words, or leave out query to list all." })
    }
  })
