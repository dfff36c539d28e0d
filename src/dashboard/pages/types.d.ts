// What the pages' modules share. docs/reference/tools.md names the fields of the daemon's results.

/** A result from the daemon, or a part of one. */
type Data = Record<string, any>;

type Status = "pending" | "awaiting_approval" | "running" | "completed" | "failed" | "cancelled" | "skipped" | "crashed";

/** What a status is said of, which some languages make it agree with. */
type Subject = "job" | "jobs" | "batch" | "server";

interface Problem {
  message: string;
  hint?: string;
  code?: string;
}

/** What follows the `?` of a page's address. */
type Query = Record<string, string | undefined>;

interface Place {
  page: string;
  subject: string;
  query: Query;
}

/** `undefined`, `null` and `false` draw nothing. */
type Content = Node | string | number | boolean | null | undefined | Content[];

type Page = (subject: string, query: Query) => Promise<Content>;
