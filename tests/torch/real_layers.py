"""Builds each model folder on the meta device, and prints the text model's weights: their sizes, by name.

The folder ``saved`` in each gets the config as transformers saves it.
"""

import json
import sys

import torch
import transformers


def weights(folder):
    whole = transformers.AutoConfig.from_pretrained(folder)
    whole.save_pretrained(f"{folder}/saved")
    config = whole.get_text_config()
    with torch.device("meta"):
        if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            model = transformers.AutoModelForCausalLM.from_config(config)
        else:
            model = transformers.AutoModelForImageTextToText.from_config(whole)
    named = model.named_parameters(remove_duplicate=False)
    sizes = {name: list(each.shape) for name, each in named if ".visual." not in name}
    per_token = getattr(config, "num_experts_per_tok", 0) or getattr(config, "top_k_experts", 0)
    return {"sizes": sizes, "experts_per_token": per_token or 0}


print(json.dumps({folder: weights(folder) for folder in sys.argv[1:]}))
