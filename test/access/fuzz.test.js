import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** `npm run fuzz` runs vitest with `--mode full`. */
const asked = process.env.FUZZ_MESSAGES ?? (process.env.MODE === 'full' ? 100_000 : undefined);
const messages = Number(asked ?? 1000);
const seed = process.env.FUZZ_SEED ?? '1';
const timeout = 100_000 + messages * 30;
const script = fileURLToPath(new URL('fuzz/run.js', import.meta.url));

// Each side must have got far enough to say these, or the messages only ever met its front door.
test.for([
  [
    'orchestrator',
    [
      'agent heard prepare',
      'agent heard pong',
      'viewer heard result',
      'viewer heard failure',
      'operator heard result',
    ],
  ],
  ['agent', ['agent said prepared', 'agent said refused', 'agent said result', 'agent said hello']],
])(
  `the %s survives ${messages} malformed and out-of-order messages (seed ${seed})`,
  { timeout },
  async ([side, reached]) => {
    const args = ['--max-old-space-size=256', script, side, String(messages), seed];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout });
    if (asked) console.log(side, stdout);
    const { counts } = JSON.parse(stdout);
    expect(counts.messages).toBe(messages);
    expect(Object.keys(counts)).toEqual(expect.arrayContaining([...reached, 'closed', 'survived']));
  },
);
