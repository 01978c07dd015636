import * as Redacted from "effect/Redacted"
import type { Adapter } from "../Adapter.ts"
import type { Connections } from "../Connections.ts"
import { stringOf } from "../json.ts"
import { endpointOf, type ModelSettings, type Remote } from "../providers.ts"
import { sdkAdapter } from "./adapter.ts"

/** As much of `fetch` as a provider package uses, over our own connections, with their proxy and size limit. */
const fetchOver =
  (connections: Connections, query: string): typeof fetch =>
  (input, init = {}) =>
    new Promise((resolve, reject) => {
      init.signal?.throwIfAborted()
      const path = new URL(input instanceof Request ? input.url : input).pathname + query
      /** Undefined once the reader has lost interest. */
      let body: ReadableStreamDefaultController<Uint8Array> | undefined
      const readable = new ReadableStream<Uint8Array>({
        start(controller) {
          body = controller
        },
        cancel() {
          body = undefined
          exchange.linger()
        }
      })
      const exchange = connections.post(path, Object.fromEntries(new Headers(init.headers)), stringOf(init.body), {
        head(status, headers) {
          const pairs = Object.entries(headers).map(([name, value]) => [name, String(value)])
          resolve(new Response(readable, { status, headers: pairs }))
        },
        data: (chunk) => body?.enqueue(chunk),
        end(error) {
          if (error === undefined) body?.close()
          else {
            reject(error)
            body?.error(error)
          }
          body = undefined
        }
      })
      init.signal?.addEventListener("abort", () => {
        exchange.close()
        reject(init.signal?.reason)
      })
    })

/** Anthropic Messages or OpenAI Responses, through the provider's AI SDK package. */
export const hostedAdapter = async (
  route: Remote,
  connections: Connections,
  settings: ModelSettings
): Promise<Adapter> => {
  const apiKey = route.key === undefined ? "" : Redacted.value(route.key)
  const options = { baseURL: endpointOf(route), apiKey, fetch: fetchOver(connections, route.url.search) }
  if (route.protocol === "anthropic") {
    const { createAnthropic } = await import("@ai-sdk/anthropic")
    return sdkAdapter(createAnthropic(options).messages(route.name), settings)
  }
  const { createOpenAI } = await import("@ai-sdk/openai")
  // With nothing stored at OpenAI, reasoning comes back encrypted and travels in the history.
  return sdkAdapter(createOpenAI(options).responses(route.name), settings, { openai: { store: false } })
}
