import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';

export interface Reply {
  readonly status: number;
  readonly body: string;
}

const TIMEOUT_MS = 30_000;

/** One request, by default on a connection of its own: servers in the sandbox are killed and restarted all the time. */
export function request(url: string, options: https.RequestOptions = {}, body?: string): Promise<Reply> {
  const client = url.startsWith('https:') ? https : http;
  return new Promise((resolve, reject) => {
    client
      .request(url, { agent: false, signal: AbortSignal.timeout(TIMEOUT_MS), ...options }, (response) => {
        text(response).then((body) => resolve({ status: response.statusCode ?? 0, body }), reject);
      })
      .on('error', reject)
      .end(body);
  });
}

/** Whether the URL answers 200. A server that is not there yet counts as no. */
export function isOk(url: string, options?: https.RequestOptions): Promise<boolean> {
  return request(url, options).then(
    ({ status }) => status === 200,
    () => false,
  );
}
