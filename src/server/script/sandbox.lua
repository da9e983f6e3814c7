-- Closes a fresh Lua state off. Returns the environment of scripts and the function that runs one.
--
-- Nothing that outlives a run is writable: a script reaches each shared table only through an empty, locked
-- proxy. Nothing catches an error without passing it through `caught`, which fails once the script is killed.
-- A function that scripts call often is wrapped only where it must be.

local libraries, caught, checkpoint, record_failure, compile, check_pattern = ...

local error, pairs, pcall, select, setmetatable, tonumber, tostring, type, xpcall =
  error, pairs, pcall, select, setmetatable, tonumber, tostring, type, xpcall

local READ_ONLY = "Attempt to modify a readonly table"
local INT_MAX, MAX_SPAN = 2 ^ 31 - 1, 2 ^ 20
local proxies = {}

local function refuse_write() error(READ_ONLY, 2) end

local function protect(shared)
  local proxy = {}
  proxies[proxy] = true
  return setmetatable(proxy, {__index = shared, __newindex = refuse_write, __metatable = proxy})
end

local globals = {}
for name in ([[_VERSION assert error gcinfo getmetatable ipairs next pairs rawequal rawget select tonumber
               tostring type]]):gmatch("%S+") do
  globals[name] = _G[name]
end

-- These write without asking a metatable.
do
  local insert, rawset = table.insert, rawset
  function table.insert(t, ...)
    if proxies[t] then error(READ_ONLY, 0) end
    if select("#", ...) > 1 then
      -- Every slot from the position on is moved, whether or not it is in use.
      local position = tonumber((...)) or 1
      if not (position > -MAX_SPAN and position <= INT_MAX) then error("position out of bounds") end
    end
    insert(t, ...)
  end
  function globals.rawset(t, ...)
    if proxies[t] then error(READ_ONLY, 0) end
    return rawset(t, ...)
  end
  function globals.setmetatable(t, ...)
    if proxies[t] then error(READ_ONLY, 0) end
    return setmetatable(t, ...)
  end
end

-- These catch errors.
do
  local function as_text(ok, ...)
    if ok then return ok, ... end
    local raised = caught((...))
    return false, type(raised) == "table" and type(raised.err) == "string" and raised.err or raised
  end
  function globals.pcall(...) return as_text(pcall(...)) end

  -- The handler runs after unwinding: one that ran inside the hook would run without hooks, unkillable.
  local function handled(handler, ok, ...)
    if ok then return ok, ... end
    local handler_ok, result = pcall(handler, caught((...)))
    return false, handler_ok and result or caught(result)
  end
  function globals.xpcall(body, handler) return handled(handler, pcall(body)) end

  local create, resume = coroutine.create, coroutine.resume
  local function as_value(ok, ...)
    if ok then return ok, ... end
    return false, caught((...))
  end
  local function passed_on(ok, ...)
    if ok then return ... end
    error((...), 0)
  end
  -- Each coroutine counts instructions afresh, so short ones would never reach the hook.
  function coroutine.resume(...)
    checkpoint()
    return as_value(resume(...))
  end
  function coroutine.wrap(body)
    local thread = create(body)
    return function(...)
      checkpoint()
      return passed_on(resume(thread, ...))
    end
  end
end

-- The matcher recurses on the C stack without a limit of its own.
do
  local find, gmatch, gsub, match = string.find, string.gmatch, string.gsub, string.match
  local ALWAYS_SIMPLE_BYTES = 200
  local function checked(pattern)
    if type(pattern) == "string" and #pattern > ALWAYS_SIMPLE_BYTES then check_pattern(pattern) end
    return pattern
  end
  function string.find(text, pattern, start, plain)
    return find(text, plain and pattern or checked(pattern), start, plain)
  end
  function string.gmatch(text, pattern) return gmatch(text, checked(pattern)) end
  function string.gsub(text, pattern, with, most) return gsub(text, checked(pattern), with, most) end
  function string.match(text, pattern, start) return match(text, checked(pattern), start) end
  string.gfind = string.gmatch
end

-- Lua's own check of the range relies on signed overflow, so an optimising compiler removes it.
do
  local unpack = unpack
  function globals.unpack(t, first, last)
    if (first or last) and type(t) == "table" then
      local from, to = tonumber(first) or 1, tonumber(last) or #t
      local are_ints = from >= -INT_MAX and from <= INT_MAX and to >= -INT_MAX and to <= INT_MAX
      if not are_ints or to - from >= MAX_SPAN then error("too many results to unpack") end
    end
    return unpack(t, first, last)
  end
end

-- One call can take as long as millions of instructions.
do
  local rep = string.rep
  function string.rep(text, count)
    checkpoint()
    return rep(text, text == "" and 0 or count)
  end
end

-- Tuning the collector would outlast the script.
do
  local collectgarbage = collectgarbage
  local tuning = {stop = true, restart = true, setpause = true, setstepmul = true}
  function globals.collectgarbage(option, ...)
    if tuning[option] then return 0 end
    checkpoint()
    return collectgarbage(option, ...)
  end
end

local environment = protect(globals)

function globals.loadstring(source, name) return compile(source, name or source, environment) end

function globals.load(reader, name)
  local pieces = {}
  for piece in reader do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return compile(table.concat(pieces), name or "=(load)", environment)
end

for name, overriding in pairs(libraries.math) do math[name] = overriding end
libraries.coroutine, libraries.math, libraries.string, libraries.table = coroutine, math, string, table
libraries.os = {clock = os.clock}
for name, library in pairs(libraries) do globals[name] = protect(library) end
globals.redis, globals._G = globals.server, environment
getmetatable("").__metatable = protect({__index = globals.string})

setmetatable(globals, {__index = function(_, name)
  error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
end})
globals.KEYS, globals.ARGV = false, false

return environment, function(script, keys, arguments)
  globals.KEYS, globals.ARGV = keys, arguments
  local ok, result = xpcall(script, record_failure)
  globals.KEYS, globals.ARGV = false, false
  return ok, result
end
