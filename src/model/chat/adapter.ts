import type { Adapter, Call, Client, Listener, ModelRequest } from "../Adapter.ts"
import { authorization, type Connections, type Exchange } from "../Connections.ts"
import { llamaWindow } from "../llama.ts"
import type { ModelSettings, Remote } from "../providers.ts"
import { Completion } from "./Completion.ts"
import { Encoder } from "./Encoder.ts"
import { fromOllama, isOllama, lacksVision, ollamaBody, ollamaPath, ollamaWindow } from "./ollama.ts"
import { Reader } from "./Reader.ts"

const callOf = (reader: Reader, exchange: Exchange): Call => ({
  cut: (failure) => reader.cut(failure),
  release(succeeded) {
    if (succeeded) exchange.linger()
    else exchange.close()
    return undefined
  }
})

/** Chat Completions, as the servers that call themselves compatible really speak it, or Ollama's own protocol. */
export const chatClient = async (route: Remote, connections: Connections, settings: ModelSettings): Promise<Client> => {
  const path = route.url.pathname.replace(/(\/chat\/completions)?\/*$/, "/chat/completions") + route.url.search
  const headers = { "content-type": "application/json", "user-agent": "effect-subagent", ...authorization(route) }
  const origin = `${route.provider}/${route.name}`
  let encoder = new Encoder(route, settings.maxOutputTokens)
  /** `proxied` is an Ollama of which only Chat Completions can be reached. */
  let ollama: "native" | "proxied" | undefined
  if ((route.provider === "ollama" || route.url.port === "11434") && (await isOllama(route, connections)))
    ollama = "native"

  const native: Adapter = (request, listener) => {
    listener.expectSilence(true)
    const reader = new Reader(new Completion(request, listener, origin), listener, { lineToChunk: fromOllama })
    const body = ollamaBody(request, route.name, origin, settings)
    return callOf(reader, connections.post(ollamaPath(route, "chat"), headers, body, reader))
  }

  const compatible = (request: ModelRequest, listener: Listener, onOllama?: () => void): Call => {
    listener.expectSilence(ollama === "proxied")
    const used = encoder
    const adapt = (refusal: string): boolean => {
      const fields = used.blamed(request, refusal)
      if (fields.length > 0) encoder = encoder.without(fields)
      return fields.length > 0
    }
    const completion = new Completion(request, listener, origin, ollama === "proxied")
    const reader = new Reader(completion, listener, { adapt, onOllama })
    return callOf(reader, connections.post(path, headers, used.body(request), reader))
  }

  /**
   * A server at any address can turn out to be Ollama. Its first reply is then discarded, and asked for again.
   * A short one is left to end, since Ollama can hang when a client leaves between two chunks.
   */
  const adapter: Adapter = (request, listener) => {
    if (ollama !== undefined) return (ollama === "native" ? native : compatible)(request, listener)
    let isReleased = false
    let call = compatible(request, listener, () => {
      void call.release(false)
      void isOllama(route, connections).then((isNative) => {
        ollama = isNative ? "native" : "proxied"
        if (!isReleased) call = adapter(request, listener)
      })
    })
    return {
      cut: (failure) => call.cut(failure),
      release(succeeded) {
        isReleased = true
        return call.release(succeeded)
      }
    }
  }

  let isBlind: Promise<boolean> | undefined
  return {
    adapter,
    askWindow: () => (ollama === "native" ? ollamaWindow : llamaWindow)(route, connections),
    isBlind: async () => ollama === "native" && (isBlind ??= lacksVision(route, connections))
  }
}
