/** The app's end of the line to its supervisor. */
import { cmd, questionsFd, type FromApp, type Handle, type Question } from '../messages.js';

// Importing node:fs would load its streams and promises too, at every start.
const { readSync, writeSync } = process.getBuiltinModule('node:fs');
// The app may replace process.send.
const send = process.send?.bind(process);
const orphanGraceMs = 2000;

/** `sent` also runs if the supervisor is gone. */
export function tell(message: FromApp, handle?: Handle, sent: () => void = () => {}): void {
  send?.({ cmd, ...message }, handle as never, undefined, sent);
}

/** Blocks until the supervisor answers. Gives undefined if it is gone. */
export function ask(question: Question): unknown {
  const buffer = Buffer.allocUnsafe(16_384);
  let length = 0;
  try {
    writeSync(questionsFd, `${JSON.stringify(question)}\n`);
    do {
      const read = readSync(questionsFd, buffer, length, buffer.length - length, null);
      if (read === 0) return undefined;
      length += read;
    } while (buffer[length - 1] !== 0x0a);
  } catch {
    return undefined;
  }
  return JSON.parse(buffer.toString('utf8', 0, length));
}

export function endWithSupervisor(): void {
  // Under plain `node` there is no channel, so listening to it must not keep the process alive.
  process.channel?.unref();
  const disconnect = process.disconnect.bind(process);
  // Node calls this when the channel ends. The app may call it too, but the channel is not the app's to close.
  process.disconnect = () => {
    if (ask({ type: 'alive' }) !== undefined) return;
    if (process.connected) disconnect();
    process.once('exit', () => signalGroup('SIGKILL'));
    setTimeout(signalGroup, orphanGraceMs, 'SIGKILL').unref();
    signalGroup('SIGTERM');
  };
}

function signalGroup(signal: NodeJS.Signals): void {
  try {
    process.kill(-process.pid, signal);
  } catch {
    // The process leads no group.
    process.kill(process.pid, signal);
  }
}
