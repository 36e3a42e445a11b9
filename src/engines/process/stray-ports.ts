/** Finds the ports of an app's worker threads and children, where the preload does not run. Linux only. */
import fs from 'node:fs/promises';

// Processes and their files vanish as they are read, and other systems have no /proc.
const read = (file: string) => fs.readFile(file, 'utf8').catch(() => '');
const list = (directory: string) => fs.readdir(directory).catch(() => []);
const listenState = '0A';

/** The TCP ports on which a process or any of its descendants listens. */
export async function listeningPorts(pid: number): Promise<number[]> {
  const files = new Set<string>();
  const family = [String(pid)];
  for (const member of family) {
    for (const fd of await list(`/proc/${member}/fd`)) {
      files.add(await fs.readlink(`/proc/${member}/fd/${fd}`).catch(() => ''));
    }
    for (const thread of await list(`/proc/${member}/task`)) {
      family.push(...((await read(`/proc/${member}/task/${thread}/children`)).match(/\d+/g) ?? []));
    }
  }
  const table = (await read(`/proc/${pid}/net/tcp`)) + (await read(`/proc/${pid}/net/tcp6`));
  return table
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => fields[3] === listenState && files.has(`socket:[${fields[9]}]`))
    .map((fields) => parseInt(fields[1]!.split(':')[1]!, 16));
}
