import { computed, effect, signal } from "@preact/signals"
import { render, type VNode } from "preact"
import { useEffect, useState } from "preact/hooks"
import { inline } from "../../delegation/wording.ts"
import type { Listing } from "../protocol.ts"
import { urlOf, useFetched } from "./api.ts"
import { focus, shortcuts, useKeys } from "./keys.ts"
import { Text } from "./parts.tsx"
import { Session } from "./Session.tsx"
import { Sessions } from "./Sessions.tsx"
import { connection, go, now, route } from "./state.ts"

const pageSize = 30

const second = computed(() => Math.floor(now.value / 1000))

const theme = signal(localStorage.getItem("theme") ?? "")
effect(() => void (document.documentElement.dataset.theme = theme.value))

/** Switching back to the system's own scheme follows the system again. */
const switchTheme = (): void => {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark"
  theme.value = theme.value === other ? "" : other
  localStorage.setItem("theme", theme.value)
}

const warnings = {
  lost: "Reconnecting. What you see may be out of date.",
  refused: "The server was started again. Open the address that it printed."
}

const Welcome = ({ listing }: { listing: Listing }): VNode => (
  <main class="welcome">
    <h1>No sessions yet</h1>
    <p>Start one in a terminal. It appears here as it runs, with its workers, their cost and their changes.</p>
    <dl>
      <dt>subagent run "…"</dt>
      <dd>Works on one prompt</dd>
      <dt>subagent chat</dt>
      <dd>Holds a conversation</dd>
      <dt>subagent mcp</dt>
      <dd>Gives workers to another agent</dd>
      <dt>subagent doctor</dt>
      <dd>Checks the model and the sandbox</dd>
    </dl>
    <p class="dim">
      Watching <code>{inline(listing.home)}</code>. <code>SUBAGENT_HOME</code> names another home.
    </p>
  </main>
)

const App = (): VNode => {
  const [search, setSearch] = useState("")
  const [limit, setLimit] = useState(pageSize)
  const { value: listing, problem } = useFetched<Listing>(urlOf("sessions", { search, limit }), second.value)
  const { session } = route.value
  const newest = listing?.sessions[0]?.id
  const asking = listing?.sessions.filter(({ state }) => state === "asking").length

  useEffect(() => void (document.title = asking ? `(${asking}) subagent` : "subagent"), [asking])
  // A narrow window shows the list or a session, and starts with the list.
  useEffect(() => {
    if (session === undefined && newest !== undefined && matchMedia("(min-width: 800px)").matches) go(newest)
  }, [session, newest])
  useKeys({
    t: switchTheme,
    "?": () => document.getElementById("keys")?.togglePopover(),
    "/": () => focus("#search"),
    m: () => focus("#message"),
    a: () => focus(".question textarea"),
    Escape: () => focus("#tree")
  })

  return (
    <div class="app" data-shows={session === undefined && listing?.total !== 0 ? "list" : "main"}>
      {connection.value !== "live" && (
        <div class="banner" role="alert">
          {warnings[connection.value]}
        </div>
      )}
      <nav aria-label="Sessions">
        <header>
          <img src={urlOf("icon.svg")} alt="" />
          <b>subagent</b>
          <button type="button" class="quiet" aria-label="Light or dark" title="Light or dark" onClick={switchTheme}>
            <span class="half" />
          </button>
          <button type="button" class="quiet" aria-label="Keys" title="Keys" popovertarget="keys">
            ?
          </button>
        </header>
        <input
          id="search"
          type="search"
          aria-label="Search sessions"
          placeholder="Search sessions"
          onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        />
        {problem && connection.value === "live" && <Text kind="notice bad">{problem}</Text>}
        {listing && <Sessions listing={listing} onMore={() => setLimit(limit + pageSize)} />}
      </nav>
      {session !== undefined ? (
        <Session key={session} id={session} />
      ) : (
        listing?.total === 0 && <Welcome listing={listing} />
      )}
      <dl id="keys" popover="auto">
        {shortcuts.map(([keys, meaning]) => [
          <dt>
            {keys.split(" ").map((key) => (
              <kbd>{key}</kbd>
            ))}
          </dt>,
          <dd>{meaning}</dd>
        ])}
      </dl>
    </div>
  )
}

render(<App />, document.body)
