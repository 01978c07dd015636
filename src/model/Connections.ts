import type { Client, Dispatcher } from "undici"
import type { Fields } from "./json.ts"
import type { ModelSettings, Remote } from "./providers.ts"

/** Gets one response. The last call is to `end`, with an error if the body did not arrive whole. */
export interface Receiver {
  head(status: number, headers: Fields): void
  data(chunk: Uint8Array): void
  end(error?: Error): void
}

export interface Exchange {
  /** Closes the connection, unless the response has ended. Resolves once it is closed. */
  close(): Promise<void> | undefined
  /** Gives the response a moment to end by itself, so that its connection can be used again. */
  linger(): void
}

/** The keep-alive connections to one server. */
export interface Connections {
  post(path: string, headers: Record<string, string>, body: string | Buffer, receiver: Receiver): Exchange
  close(): Promise<unknown>
}

const maxResponseBytes = 64 * 1024 * 1024
const maxIdle = 256
const lingerMillis = 1000

/** Made once: without it undici would capture a stack for its own error, ahead of closing the socket. */
const abandoned = new Error("The request was abandoned")

/** The policy above has the time limits. An idle connection is kept for the length of a slow tool call. */
const options = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 30_000, maxResponseSize: maxResponseBytes }

const opener = async ({ url, proxy }: Remote, env: ModelSettings["env"]): Promise<() => Dispatcher> => {
  if (proxy !== undefined) {
    const { EnvHttpProxyAgent } = await import("undici")
    const route = { httpProxy: proxy, httpsProxy: proxy, noProxy: env.no_proxy || env.NO_PROXY || "" }
    return () => new EnvHttpProxyAgent({ ...options, ...route, proxyTunnel: false, connections: 1 })
  }
  // The package's index also loads fetch, WebSocket, caches and mocks, and takes three times as long.
  // @ts-expect-error undici declares types for its index only.
  const direct = (await import("undici/lib/dispatcher/client.js")) as { readonly default: typeof Client }
  return () => new direct.default(url.origin, options)
}

/**
 * A stack of single connections, where undici's `Pool` would scan all of them on each request,
 * would not reuse one in the tick that freed it, and could not say when an aborted one has closed.
 */
export const connect = async (route: Remote, env: ModelSettings["env"]): Promise<Connections> => {
  const open = await opener(route, env)
  const { origin } = route.url
  const idle: Array<Dispatcher> = []
  const busy = new Set<Dispatcher>()

  return {
    post(path, headers, body, receiver) {
      const connection = idle.pop() ?? open()
      let ended = false
      let closed: Promise<void> | undefined
      const close = (): Promise<void> | undefined => {
        if (!ended && busy.delete(connection)) closed = connection.destroy(abandoned)
        return closed
      }
      busy.add(connection)
      connection.dispatch(
        { origin, path, method: "POST", headers, body },
        {
          // Its presence selects this handler interface.
          onRequestStart() {},
          onResponseStart: (_, status, headers) => receiver.head(status, headers),
          onResponseData: (_, chunk) => receiver.data(chunk),
          onResponseEnd() {
            if (idle.length >= maxIdle) queueMicrotask(() => void connection.destroy())
            else if (busy.has(connection)) idle.push(connection)
            busy.delete(connection)
            ended = true
            receiver.end()
          },
          onResponseError(_, error) {
            queueMicrotask(() => void close())
            receiver.end(error)
          }
        }
      )
      return {
        close,
        linger() {
          if (!ended) setTimeout(() => void close(), lingerMillis).unref()
        }
      }
    },
    close: () => Promise.all([...idle.splice(0), ...busy].map((connection) => connection.destroy()))
  }
}
