import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

/** An executor on a OneScript process, which ends with the test. */
export function oneScript(program) {
  const session = fileURLToPath(new URL('session.os', import.meta.url));
  const child = spawn(program, [session], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  onTestFinished(() => void child.stdin.end());
  return async (text) => {
    child.stdin.write(`${Buffer.from(text).toString('base64')}\n`);
    const { value = '' } = await lines.next();
    const reply = Buffer.from(value, 'base64').toString();
    if (reply.startsWith('+')) return reply.slice(1);
    throw new Error(reply.slice(1) || 'OneScript has ended');
  };
}
