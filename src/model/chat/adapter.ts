import { unescape } from "node:querystring"
import * as Redacted from "effect/Redacted"
import type { Adapter } from "../Adapter.ts"
import type { Connections } from "../Connections.ts"
import type { ModelSettings, Remote } from "../providers.ts"
import { Completion } from "./Completion.ts"
import { Encoder } from "./Encoder.ts"
import { Reader } from "./Reader.ts"

const authorization = ({ key, url }: Remote): Record<string, string> => {
  if (key !== undefined) return { authorization: `Bearer ${Redacted.value(key)}` }
  if (url.username === "") return {}
  return { authorization: `Basic ${Buffer.from(unescape(`${url.username}:${url.password}`)).toString("base64")}` }
}

/** Chat Completions, as the servers that call themselves compatible really speak it. */
export const chatAdapter = (route: Remote, connections: Connections, settings: ModelSettings): Adapter => {
  const path = route.url.pathname.replace(/(\/chat\/completions)?\/*$/, "/chat/completions") + route.url.search
  const headers = { "content-type": "application/json", "user-agent": "effect-subagent", ...authorization(route) }
  const origin = `${route.provider}/${route.name}`
  let encoder = new Encoder(route.name, origin, settings.maxOutputTokens)

  return (request, listener) => {
    const used = encoder
    const reader = new Reader(new Completion(request, listener, origin), listener, (refusal) => {
      const fields = used.blamed(request, refusal)
      if (fields.length > 0) encoder = encoder.without(fields)
      return fields.length > 0
    })
    const exchange = connections.post(path, headers, used.body(request), reader)
    return {
      cut: (failure) => reader.cut(failure),
      release(succeeded) {
        if (succeeded) exchange.linger()
        else exchange.close()
        return undefined
      }
    }
  }
}
