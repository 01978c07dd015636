import { randomBytes } from "node:crypto"
import { readFile } from "node:fs/promises"
import * as HttpRouter from "@effect/platform/HttpRouter"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Response from "@effect/platform/HttpServerResponse"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Agent } from "../agent/Agent.ts"
import { isToken } from "../daemon/connection.ts"
import type { CannotListen } from "../daemon/errors.ts"
import { ShuttingDown } from "../daemon/errors.ts"
import { failureOf } from "../daemon/frames.ts"
import { listen } from "../daemon/http.ts"
import { UnknownSession } from "../delegation/errors.ts"
import { hasSession } from "../sessions/browse.ts"
import { isRootId } from "../sessions/Home.ts"
import { makeCatalog } from "./Catalog.ts"
import { changesOf, detailOf } from "./detail.ts"
import { feed } from "./feed.ts"
import { makeOrders } from "./orders.ts"

const host = "127.0.0.1"

const policy = [
  ...["default-src", "base-uri", "form-action", "frame-ancestors", "trusted-types"].map((name) => `${name} 'none'`),
  ...["script-src", "style-src", "img-src", "connect-src"].map((name) => `${name} 'self'`),
  "require-trusted-types-for 'script'"
]

const headers = {
  "content-security-policy": policy.join("; "),
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-store"
}

const assetTypes = { "page.js": "text/javascript", "page.css": "text/css", "icon.svg": "image/svg+xml" }

const shell = (token: string): string => `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>subagent</title>
<link rel="icon" href="icon.svg?token=${token}">
<link rel="stylesheet" href="page.css?token=${token}">
<script type="module" src="page.js?token=${token}"></script>
<body></body>
</html>
`

const Count = Schema.compose(Schema.NumberFromString, Schema.Int.pipe(Schema.nonNegative()))
const Search = Schema.Struct({ search: Schema.String, limit: Count })
const SessionId = Schema.String.pipe(Schema.filter((id) => isRootId(id) || "expected a session's id"))
const Subject = Schema.Struct({
  sessionId: SessionId,
  worker: Schema.optional(Schema.String),
  turn: Schema.optional(Count)
})

const queryOf = ({ url }: HttpServerRequest): URLSearchParams => new URLSearchParams(url.replace(/^[^?]*/, ""))

const query = <A, I>(schema: Schema.Schema<A, I>) =>
  Effect.flatMap(HttpServerRequest, (request) => Schema.decodeUnknown(schema)(Object.fromEntries(queryOf(request))))

/** A foreign `Host` is a site that has pointed its own name at loopback, and a foreign `Origin` is another page. */
const refusalOf = (request: HttpServerRequest, token: string, port: number): string | undefined => {
  const { host: given = "", origin } = request.headers
  if (![host, "localhost"].some((name) => new URL(`http://${name}:${port}`).host === given))
    return `This server answers only as ${host}:${port} or localhost:${port}.`
  if (origin !== undefined && origin !== `http://${given}`) return "Requests from other pages are refused."
  if (isToken(queryOf(request).get("token") ?? "", token)) return undefined
  return "The token is missing or out of date. Open the whole address that `subagent ui` printed."
}

const json = <E, R>(reply: Effect.Effect<unknown, E, R>) => Effect.map(reply, (body) => Response.unsafeJson(body))

const makeRoutes = Effect.fnUntraced(function* (assets: URL, token: string) {
  const agent = yield* Agent
  const { home } = agent
  const catalog = makeCatalog(home)
  const carryOut = yield* makeOrders(agent)

  const files = Object.entries(assetTypes).map(([name, contentType]) => {
    const read = Effect.promise(() => readFile(new URL(name, assets)))
    return HttpRouter.makeRoute(
      "GET",
      `/${name}`,
      Effect.map(read, (bytes) => Response.uint8Array(bytes, { contentType }))
    )
  })
  const subject = Effect.tap(query(Subject), ({ sessionId }) =>
    Effect.filterOrFail(hasSession(home, sessionId), Boolean, () => new UnknownSession({ sessionId }))
  )
  const events = Effect.map(query(Subject), ({ sessionId }) => {
    const text = Stream.map(feed(home, catalog, sessionId), (batch) => `data: ${JSON.stringify(batch)}\n\n`)
    return Response.stream(Stream.encodeText(text), { contentType: "text/event-stream" })
  })
  const frame = Effect.flatMap(HttpServerRequest, (request) => request.text)

  return HttpRouter.fromIterable(files).pipe(
    HttpRouter.get("/", Response.text(shell(token), { contentType: "text/html" })),
    HttpRouter.get("/events", events),
    HttpRouter.get("/sessions", json(Effect.flatMap(query(Search), (it) => catalog.list(it.search, it.limit)))),
    HttpRouter.get("/detail", json(Effect.flatMap(subject, (it) => detailOf(home, it)))),
    HttpRouter.get("/changes", json(Effect.flatMap(subject, (it) => changesOf(agent, it)))),
    HttpRouter.post("/orders", json(Effect.flatMap(frame, carryOut))),
    Effect.catchAllCause((cause) => {
      const failure = failureOf(cause, () => new ShuttingDown())
      const status = failure.error === "RouteNotFound" ? 404 : failure.error === "Defect" ? 500 : 400
      return Response.unsafeJson(failure, { status })
    })
  )
})

/** Serves the page on loopback until the scope closes, and gives its address. `assets` is the folder of its bundle. */
export const serve: (options: {
  readonly port?: number | undefined
  readonly assets: URL
}) => Effect.Effect<string, CannotListen, Agent | Scope.Scope> = Effect.fnUntraced(function* ({ port = 0, assets }) {
  const token = randomBytes(24).toString("hex")
  const routes = yield* makeRoutes(assets, token)
  const app = Effect.flatMap(HttpServerRequest, (request) => {
    const refusal = refusalOf(request, token, port)
    return refusal === undefined ? routes : Response.text(`${refusal}\n`, { status: 403 })
  })
  ;({ port } = yield* listen({ host, port }, Effect.map(app, Response.setHeaders(headers))))
  return `http://${host}:${port}/?token=${token}`
})
