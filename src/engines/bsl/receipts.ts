// Each reader takes exactly one answer. Anything else is no receipt, and leaves the outcome unknown.
// Replies hold session URLs and results of calls, so no message quotes one.
import * as z from '../../model/zod.js';
import {
  type Batch,
  batchDigest,
  maxDiagnosticLength,
  receiptHead,
  type Stamp,
  tags,
  type Transaction,
} from './wire.js';

const maxStageReplyBytes = 128 * 1024;
const decimal = /^(0|[1-9]\d{0,14})$/;
const storageUrl = /^e1cib\/tempstorage\/[^\s?#/]+\?seanceId=([^\s&#]+)$/;

function need(condition: unknown, otherwise: string): asserts condition {
  if (!condition) throw new Error(`the executor's answer is not the receipt: ${otherwise}`);
}

/** What follows `head`. */
function after(reply: string, head: string): string {
  need(reply.startsWith(head.slice(0, head.indexOf('|') + 1)), 'it is not the value of Результат');
  need(reply.startsWith(head), 'it belongs to another instruction');
  return reply.slice(head.length);
}

function readMs(field: string): number {
  need(decimal.test(field), 'its time is not a plain number');
  return Number(field);
}

/** Gives the milliseconds that prepare took. */
export function readPrepared(reply: string, transaction: Transaction): number {
  return readMs(
    after(reply, `${receiptHead(tags.prepared, transaction)}|${transaction.previousKey || '-'}|`),
  );
}

export function readSwapped(reply: string, transaction: Transaction, prepareMs: number): void {
  const previous = transaction.previousKey || '-';
  readMs(after(reply, `${receiptHead(tags.swapped, transaction)}|${previous}|1|${prepareMs}|`));
}

export function readDiscarded(reply: string, transaction: Transaction): void {
  need(after(reply, receiptHead(tags.discarded, transaction)) === '', 'it has too many fields');
}

export function readOriginals(reply: string, { turn }: Stamp): void {
  need(after(reply, `${tags.originals}|${turn}`) === '', 'it belongs to another instruction');
}

export interface Settled {
  /** `transactionId` is that of the last swap made by an agent. */
  active: { rootKey: string; manifestSha256: string; transactionId: string } | undefined;
  /** Identities by registration name, if they were asked for. */
  registrations: Map<string, string>;
}

export function readSettled(reply: string, { owner, turn }: Stamp): Settled {
  const fields = after(reply, `${tags.settled}|${owner}|${turn}|`).split('|');
  need(fields.pop() === 'end', 'it is cut short');
  const [rootKey = '', manifestSha256 = '', transactionId = '', ...listed] = fields;
  const head = [rootKey, manifestSha256, transactionId].join('|');
  need(/^(-\|-\|-|generation-[1-9]\d*\|[0-9a-f]{64}\|(-|[0-9a-f-]{36}))$/.test(head), 'it names no root');
  const registrations = new Map<string, string>();
  for (const field of listed) {
    const [, name, identity] = /^(OnecRuntime_[0-9a-f_]{25})=([0-9a-f]{64}:[0-9a-f]{64})$/.exec(field) ?? [];
    need(name && identity, 'it lists a malformed registration');
    registrations.set(name, identity);
  }
  return { active: rootKey === '-' ? undefined : { rootKey, manifestSha256, transactionId }, registrations };
}

export type Called =
  | { outcome: 'returned'; value: unknown }
  /** `unfit`: the method returned what JSON cannot carry. */
  | { outcome: 'threw' | 'unfit'; diagnostic: string };

function parseJson(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    need(false, 'it is not JSON');
  }
}

export function readCalled(reply: string, { turn }: Stamp): Called {
  const [, outcome, rest = ''] = /^(\w+)\|(.*)$/s.exec(after(reply, `${tags.called}|${turn}|`)) ?? [];
  if (outcome === 'threw' || outcome === 'unfit') return { outcome, diagnostic: rest };
  need(outcome === 'returned', 'it has no outcome');
  const values = parseJson(rest);
  need(Array.isArray(values) && values.length === 1, 'it has no value');
  return { outcome, value: values[0] };
}

const url = z.string().check(z.maxLength(4096), z.regex(storageUrl));
const stageReply = z.strictObject({
  schema: z.literal(tags.staged),
  schema_version: z.literal(2),
  transaction_id: z.string(),
  batch_index: z.int(),
  batch_count: z.int(),
  batch_digest: z.string(),
  status: z.enum(['succeeded', 'failed']),
  connected: z.array(
    z.strictObject({ registration_name: z.string(), artifact_sha256: z.string(), temp_storage_url: url }),
  ),
  failure: z.union([
    z.literal(false),
    z.strictObject({
      item_index: z.int(),
      phase: z.enum(['decode', 'upload', 'connect', 'registration-result']),
      outcome: z.enum(['known_pre_swap', 'registration_outcome_unknown']),
      diagnostic: z.string().check(z.maxLength(maxDiagnosticLength)),
      orphan_url: z.union([z.literal(false), url]),
    }),
  ]),
});

export interface Staged {
  /** How many of the batch's modules are registered. The next one is the one that failed. */
  connected: number;
  failure: { phase: string; known: boolean; diagnostic: string } | undefined;
  urls: string[];
  /** Undefined if nothing was uploaded. */
  seanceId: string | undefined;
}

function countKeys(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  const own = Array.isArray(value) ? 0 : Object.keys(value).length;
  return Object.values(value).reduce((sum: number, item) => sum + countKeys(item), own);
}

export function readStaged(reply: string, batch: Batch, earlierUrls: ReadonlySet<string>): Staged {
  need(Buffer.byteLength(reply) <= maxStageReplyBytes && !/[\r\n]/.test(reply), 'it is not one short line');
  const checked = stageReply.safeParse(parseJson(reply));
  need(checked.success, `its ${checked.error?.issues[0]?.path.join('.') || 'form'} is not as expected`);
  const receipt = checked.data;
  const { connected, failure } = receipt;

  // JSON.parse hides a repeated key and the spelling of a number; what lies between the strings shows both.
  const bare = reply.replace(/"(?:[^"\\]|\\.)*"/g, '""').replaceAll('false', '');
  need(bare.split(':').length - 1 === countKeys(receipt), 'it repeats a key');
  need(!/[-+.eE]/.test(bare), 'it has a number that is not plain');
  need(
    receipt.transaction_id === batch.transactionId &&
      receipt.batch_index === batch.index &&
      receipt.batch_count === batch.count &&
      receipt.batch_digest === batchDigest(batch),
    'it belongs to another instruction',
  );
  need(
    connected.every(({ registration_name: name, artifact_sha256: epf }, index) => {
      const module = batch.modules[index];
      return name === module?.registration && epf === module.epf;
    }),
    'it lists other artifacts',
  );
  need(
    (receipt.status === 'succeeded') === !failure && (connected.length === batch.modules.length) === !failure,
    'its status contradicts its list',
  );

  const urls = connected.map((item) => item.temp_storage_url);
  const known = failure && failure.outcome === 'known_pre_swap';
  if (failure) {
    const early = failure.phase === 'decode' || failure.phase === 'upload';
    need(
      failure.item_index === connected.length && known === early && early === !failure.orphan_url,
      'its failure contradicts itself',
    );
    if (failure.orphan_url) urls.push(failure.orphan_url);
  }
  const seances = new Set(urls.map((item) => storageUrl.exec(item)?.[1]));
  need(seances.size <= 1, 'it comes from more than one session');
  need(new Set(urls).size === urls.length && !urls.some((item) => earlierUrls.has(item)), 'it repeats a URL');
  return {
    connected: connected.length,
    failure: failure ? { phase: failure.phase, known, diagnostic: failure.diagnostic } : undefined,
    urls,
    seanceId: [...seances][0],
  };
}
