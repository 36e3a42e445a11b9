// What `dev` and `serve` leave in the data directory, so that commands in the same project need no flags.
import fs from 'node:fs';
import path from 'node:path';
import * as z from '../../model/zod.js';
import { messageOf } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import { parseToken } from '../../protocol/token.js';

export const defaultDataDir = '.rootswap';
const fileName = 'cli.json';

const token = z.string().check(z.refine((text) => parseToken(text)));
const schema = z.object({
  format: z.literal(1),
  /** False after a clean stop. The tokens and the port are then kept for the next start. */
  running: z.boolean(),
  url: z.string(),
  tokens: z.object({ operator: token, agent: token }),
  /** The orchestrator's own certificate if it is self-signed, and a name that it carries. */
  tls: z.optional(z.object({ ca: z.optional(z.string()), servername: z.optional(z.string()) })),
  registry: z.optional(z.string()),
  /** The folder that `dev` watches. */
  dir: z.optional(z.string()),
});
export type Local = z.infer<typeof schema>;

export function readLocal(dataDir: string): Local | undefined {
  const file = path.join(dataDir, fileName);
  try {
    return schema.parse(JSON.parse(fs.readFileSync(file, 'utf8')));
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ENOTDIR') return undefined;
    // A parser's message would quote the file, tokens included.
    const why = syscall
      ? messageOf(error)
      : 'it is damaged, or from a newer rootswap. Restart `dev` or `serve`.';
    throw invalidOption(`${file} cannot be read: ${why}`, 'connect');
  }
}

export function writeLocal(dataDir: string, local: Local): void {
  if (fs.mkdirSync(dataDir, { recursive: true, mode: 0o700 })) {
    fs.writeFileSync(path.join(dataDir, '.gitignore'), '*\n');
  }
  const file = path.join(dataDir, fileName);
  const draft = `${file}.${process.pid}`;
  fs.rmSync(draft, { force: true });
  fs.writeFileSync(draft, `${JSON.stringify(local, null, 2)}\n`, { mode: 0o600, flag: 'wx' });
  fs.renameSync(draft, file);
}

/** The nearest data directory, here or above, within the repository. */
export function findDataDir(): string {
  const here = process.cwd();
  for (let dir = here; ; dir = path.dirname(dir)) {
    const candidate = path.join(dir, defaultDataDir);
    const stat = fs.existsSync(candidate) ? fs.statSync(candidate) : undefined;
    // Another user's, as in /tmp, must not decide where code is pushed.
    if (stat && (dir === here || stat.uid === (process.getuid?.() ?? stat.uid))) return candidate;
    if (dir === path.dirname(dir) || fs.existsSync(path.join(dir, '.git'))) return defaultDataDir;
  }
}
