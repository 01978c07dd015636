import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { InvalidArguments, Whole } from "../delegation/Arguments.ts"
import { boundary, clip, codeOf, messageOf } from "../delegation/text.ts"
import { within } from "../delegation/within.ts"
import { orUndefined } from "../sandbox/paths.ts"
import { type Download, download, type ProxyVariables } from "./download.ts"
import { CallFailed } from "./errors.ts"
import { SystemText, type WorkTool, witnessed, workTool } from "./WorkTool.ts"

const seconds = 30
const pageLength = 30_000
const maxUrlLength = 8192

const textOf = async ({ url, contentType, body }: Download, signal: AbortSignal): Promise<string> => {
  const named = orUndefined(() => new TextDecoder(/charset="?([\w-]+)/i.exec(contentType)?.[1]))
  const text = (named ?? new TextDecoder()).decode(body)
  if (text.includes("\0")) throw new Error(`it is not text (${clip(contentType, 100)}). Save it with bash`)
  return /html/i.test(contentType) ? (await import("./html.ts")).htmlAsText(text, url, signal) : text
}

const pageOf = (text: string, offset: number): string => {
  const end = boundary(text, offset + pageLength)
  const page = text.slice(boundary(text, offset), end)
  if (page === "") return `[The page has ${text.length} characters.]`
  return end < text.length ? `${page}\n[More follows. Continue with offset ${end}.]` : page
}

const load = Effect.fnUntraced(function* (url: URL, offset: number, env: ProxyVariables) {
  const { signal } = yield* Effect.acquireRelease(
    Effect.sync(() => new AbortController()),
    (connections) => Effect.sync(() => connections.abort())
  )
  return yield* Effect.tryPromise({
    try: async () => {
      const got = await download(url, env, signal)
      const text = await textOf(got, signal)
      if (got.status >= 300) throw new Error(`HTTP ${got.status}. ${clip(text.trim(), 1000)}`)
      return `${got.url.href === url.href ? "" : `[Redirected to ${clip(got.url.href, 500)}]\n`}${pageOf(text, offset)}`
    },
    catch: (error) => messageOf(error) || (codeOf(error) ?? "the connection failed")
  })
}, Effect.scoped)

/** It runs outside the fence, so it is only for a session whose commands have the network too. */
export const makeFetch = (env: ProxyVariables): WorkTool =>
  workTool(
    "fetch",
    "Get a web page as text.",
    Schema.Struct({
      url: SystemText(maxUrlLength),
      offset: Schema.optional(Whole(0)),
      /** What other agents' tools are to pick out of the page. The whole page holds that. */
      prompt: Schema.optional(Schema.String)
    }),
    { unlisted: ["prompt"], aliases: { url: ["uri", "link"], offset: ["start_index"] } },
    ({ url: written, offset = 0 }, context) => {
      if (!/^\s*https?:\/\//i.test(written) || !URL.canParse(written)) {
        return new InvalidArguments({ field: "url", problem: "expected a URL that starts with http:// or https://" })
      }
      const url = new URL(written)
      const target = `${url.origin}${url.pathname}${url.search}`
      const page = within(load(url, offset, env), seconds * 1000, () => `it did not arrive within ${seconds}s`)
      return witnessed(
        Effect.mapError(page, (problem) => new CallFailed({ target, problem })),
        context,
        { tool: "fetch", input: target }
      )
    }
  )
