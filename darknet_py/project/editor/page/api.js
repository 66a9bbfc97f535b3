// Calls the server.

const SILENT = "The server does not answer. Start darknet-py label again, and open the address that it prints.";

export class Refusal extends Error {
  /** @param {string} message @param {string} [version] The file's version, if it is not the expected one. */
  constructor(message, version) {
    super(message);
    this.version = version;
  }
}

/** @param {string} address @param {RequestInit} [options] */
async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Refusal(SILENT);
  });
  if (response.ok) return response;
  const text = await response.text();
  const { error, version } = text.startsWith("{") ? JSON.parse(text) : { error: text, version: undefined };
  throw new Refusal(error, version);
}

/** Calls a method of the server's Session. @param {string} name @param {object} given @returns {Promise<any>} */
export async function call(name, given = {}) {
  return (await request(`api/${name}`, { method: "POST", body: JSON.stringify(given) })).json();
}

/** @param {number} index */
export async function fetchImage(index) {
  const blob = await (await request(`image/${index}`)).blob();
  return createImageBitmap(blob, { colorSpaceConversion: "none" }).catch(() => {
    throw new Refusal("This image is damaged, or too large for the browser.");
  });
}
