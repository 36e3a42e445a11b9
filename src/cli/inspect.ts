import fs from 'node:fs/promises';
import { Command } from 'commander';
import { messageOf } from '../model/errors.js';
import { invalidOption } from '../model/options.js';
import { stopRequested } from './shared/exit.js';
import { note, print, printJson } from './shared/output.js';
import { whole } from './shared/values.js';
import { count } from './shared/words.js';

export function inspectCommand(): Command {
  return new Command('inspect')
    .description('open a recording in the inspector')
    .argument('<file>', 'saved from the inspector, or written by the simulator')
    .option('-p, --port <port>', 'the loopback port to serve it on; 0 takes a free one', whole, 0)
    .option('--json', 'print the address, or the error, as JSON')
    .action(async (file: string, flags: { port: number; json?: boolean }) => {
      const { decodeRecording, parseRecording } = await import('../feed/recording.js');
      const { serveRecording } = await import('../server/inspector-replay.js');
      const bytes = await fs.readFile(file).catch((error: unknown) => {
        throw invalidOption(`The recording cannot be read: ${messageOf(error)}`, 'start');
      });
      const text = decodeRecording(bytes, file);
      const { title, log } = parseRecording(text, file);
      const stopped = stopRequested();
      const server = await serveRecording(text, flags.port);
      if (flags.json) printJson({ url: server.url, title, events: log.entries.length });
      else {
        note(
          `${title}: ${count(log.entries.length, 'event')}. Open this address, and press Ctrl-C when done.`,
        );
        print(server.url);
      }
      await stopped;
      server.close();
    });
}
